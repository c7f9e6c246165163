"""jupyter_pikuri beside its peers, in real kernels, against one local stand-in provider."""

import json
import os
import sqlite3
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
from peers import PEERS
from setting import Tab, private_home
from support.kernels import Ran, wait_for
from support.provider import HANG, Provider, Say, call, python

from jupyter_pikuri.models.client import tell_running_hosts

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 5
ONLY = sys.argv[2] if sys.argv[2:] else ""
WORD, US = "Penguin", "jupyter_pikuri"
ROUTES = {
    "own server": ("openai/stand-in", "/v1"),
    "OpenAI": ("openai/gpt-4o", "/v1"),
    "Anthropic": ("anthropic/claude-sonnet-5-5", ""),
}
OURS = ("%load_ext jupyter_pikuri", "%%agent --max-steps 500\nGo")
SLEEP = f"import time; print({WORD[:3]!r} + {WORD[3:]!r}); time.sleep(60)"
STOPPED = {
    "a stream": Say([WORD, HANG]),
    "code": python(SLEEP),
    "bash": call("bash", command=f"echo {WORD[:3]}''{WORD[3:]}; sleep 60"),
    "a !command": python(f"!echo {WORD[:3]}''{WORD[3:]}; sleep 60"),
}
provider = Provider()
figures: dict[tuple[str, str, str], list[float]] = defaultdict(list)


class Contender:
    def __init__(self, folder: Path, name: str, route: str, cells: tuple[str, ...]) -> None:
        self._folder, self.name, self.route, self._cells = folder, name, route, cells

    def note(self, measure: str, value: float) -> None:
        figures[measure, self.name, self.route].append(value)

    @contextmanager
    def kernel(self) -> Iterator[Tab]:
        model, path = ROUTES[self.route]
        own = {
            "PIKURI_MODEL": model,
            "PIKURI_API_BASE": provider.url + path,
            "PIKURI_REPLAY": "live",
        }
        with closing(Tab(self._folder, os.environ | own)) as kernel:
            kernel.do("pass")
            time.sleep(0.3)
            yield kernel

    def turn(self, kernel: Tab, *replies: Any, cell: str = "prompt") -> tuple[Ran, float]:
        provider.clear()
        provider.will(*replies)
        started = time.perf_counter()
        ran = kernel.finish(kernel.ask(self._cells[1], cell))
        assert ran.ok and not provider.replies, ran.error
        return ran, 1000 * (time.perf_counter() - started)

    def first_word(self, measure: str = "Fresh kernel to first word (ms)") -> None:
        provider.clear()
        provider.will(WORD if self.name == "%%ai" else Say([WORD, 0.3, " more"]))
        with self.kernel() as kernel:
            process = psutil.Process(kernel.manager.provisioner.pid)
            before, started = process.memory_info().rss, time.perf_counter()
            kernel.start(self._cells[0], stdin=True)
            ran = until_the_word(kernel, kernel.ask(self._cells[1]))
            self.note(measure, 1000 * (time.perf_counter() - started))
            assert kernel.finish(ran).ok, ran.error
            self.note("Memory added to the kernel (MB)", (process.memory_info().rss - before) / 1e6)

    def warm_measures(self) -> None:
        with self.kernel() as kernel:
            kernel.do(self._cells[0])
            self.turn(kernel, python("0"), WORD)
            self.note("4,000 chunks (ms)", self.turn(kernel, words(4000))[1])
            steps = self.turn(kernel, *(python(str(number)) for number in range(200)), WORD)[1]
            self.note("A tool step, of 200 (ms)", steps / 200)
            if self.name == US:
                self.own_measures(kernel)

    def own_measures(self, kernel: Tab) -> None:
        kernel.finish(kernel.ask("%agent reset", "reset"))
        requests = []
        for number in range(10):
            kernel.do(f"x{number} = [{number}]")
            self.turn(kernel, python(f"x{number}"), WORD, cell=f"p{number}")
            requests += [unmarked(request.body) for request in provider.requests]
        extend = [
            a["tools"] == b["tools"] and b["messages"][: len(a["messages"])] == a["messages"]
            for a, b in pairwise(requests)
        ]
        self.note("Requests that extend the last (%)", 100 * statistics.mean(extend))
        for place, reply in STOPPED.items():
            provider.will(reply)
            ran = until_the_word(kernel, kernel.ask(OURS[1]))
            started = time.perf_counter()
            kernel.interrupt()
            kernel.finish(ran)
            self.note(f"Interrupt to idle, in {place} (ms)", 1000 * (time.perf_counter() - started))
            wait_for(lambda: kernel.run("pass").ok)
        if self.route == "own server":
            self.drawing(kernel)
            first = requests[0]
            for label, tools in (("notebook", first["tools"][:8]), ("all", first["tools"])):
                size = len(first["messages"][0]) + len(json.dumps(tools))
                self.note(f"Prompt and {label} tools (characters)", size)

    def drawing(self, kernel: Tab) -> None:
        for count in (1000, 2000):
            slow = Say([piece for word in words(count).text for piece in (word, 0.001)])
            ran, took = self.turn(kernel, slow)
            frames = [c for c in ran.of_type("comm_msg") if "frame" in c["data"].get("state", {})]
            self.note("Redraws a second", len(frames) / took * 1000)
            self.note(f"Sent to the browser for {count:,} words (kB)", len(ran.everything) / 1000)


def words(count: int) -> Say:
    return Say([f"w{number} " for number in range(count)])


def until_the_word(kernel: Tab, ran: Ran) -> Ran:
    kernel.read(
        ran, lambda: ran.idle or (ran.messages and WORD in str(ran.messages[-1]["content"]))
    )
    assert not ran.idle, ran.everything
    return ran


def unmarked(body: dict[str, Any]) -> dict[str, Any]:
    """Anthropic's cache markers move along, and are no part of what is cached."""

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return "".join(
                text(v) for k, v in value.items() if k not in ("cache_control", "type", "role")
            )
        return "".join(map(text, value)) if isinstance(value, list) else str(value)

    system = [body["system"]] if "system" in body else []
    return {"tools": body["tools"], "messages": list(map(text, [*system, *body["messages"]]))}


def one_round(folder: Path) -> None:
    for (name, route), cells in PEERS.items() if ONLY != "ours" else ():
        peer = Contender(folder, name, route, cells)
        if name != "bare litellm":
            peer.first_word()
        if name != "%%ai":  # It has no tools, and shows nothing until the end.
            peer.warm_measures()
    for route in ROUTES:
        ours = Contender(folder, US, route, OURS)
        tell_running_hosts("stop")
        wait_for(lambda: not tell_running_hosts("status"))
        ours.first_word("The same with a cold host (ms)")
        ours.first_word()
        host = psutil.Process(tell_running_hosts("status")[0]["pid"])
        ours.note("Memory of the host (MB)", host.memory_info().rss / 1e6)
        ours.warm_measures()


def main() -> None:
    with private_home(provider) as folder:
        for _ in range(ROUNDS):
            one_round(folder)
        store = sqlite3.connect(Path(os.environ["PIKURI_HOME"], "conversations.sqlite"))
        assert store.execute("select 1 from turns").fetchone() and any(folder.glob("*.pikuri.json"))
    medians = {key: statistics.median(values) for key, values in figures.items()}
    for (measure, who, route), value in sorted(medians.items(), key=lambda item: item[0][0]):
        compared = "Fresh kernel to first word (ms)" if "cold" in measure else measure
        peers = [
            v
            for (m, name, _), v in medians.items()
            if m == compared and name not in (US, "bare litellm")
        ]
        ratios = [f"{value / min(peers):.2f} of the best peer"] if peers and who == US else []
        if who == US and (bare := medians.get((measure, "bare litellm", route))):
            ratios.append(f"{value / bare:.2f} of bare litellm")
        print(f"{measure:42}{who:16}{route:12}{value:9.1f}  {', '.join(ratios)}")


main()

"""Many turns under random faults. It fails if one hangs, is lost, or leaves damage behind."""

import os
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil
from setting import Tab, private_home
from support.kernels import ROOT, wait_for
from support.provider import DROP, Fail, Heard, Provider, Say, call, python

from jupyter_pikuri.conversations.conversation import Conversation
from jupyter_pikuri.conversations.store import Address, MessageStore
from jupyter_pikuri.models.client import tell_running_hosts
from jupyter_pikuri.replay.record import Record

TURNS = int(sys.argv[1]) if sys.argv[1:] else 1000
SEED = int(sys.argv[2]) if sys.argv[2:] else 1
FAULTS = {"none": 40, "interrupt": 15, "dropped stream": 8, "429": 8, "host killed": 8, "MCP server killed": 8, "full disk": 8, "kernel killed": 3}  # fmt: skip
CALM_TURNS = 200
"""At the end, so many go by without a kill of kernel or host, to see whether memory grows."""
SERVER = str(ROOT / "tests" / "support" / "mcp_server.py")
dice, provider = random.Random(SEED), Provider()


def on_a_small_disk() -> None:
    """Start again where a folder can fill up, and no other process is in sight."""
    if "SOAK_DISK" not in os.environ:
        os.environ["SOAK_DISK"] = disk = os.path.join(tempfile.mkdtemp(), "disk")
        walls = ["--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
        small = ["--size", str(2**27), "--tmpfs", disk]
        os.execvp("bwrap", ["bwrap", *walls, *small, sys.executable, *sys.argv])


@contextmanager
def full_disk(folder: Path) -> Iterator[None]:
    with suppress(OSError), (folder / "ballast").open("wb", buffering=0) as file:
        while file.write(bytes(2**20)):
            pass
    yield
    (folder / "ballast").unlink()


class Soak:
    def __init__(self, folder: Path) -> None:
        self.folder, self.counts, self.replies = folder, Counter[str](), list[Any]()
        self.done: list[str] = []
        self.recorded: list[str] = []
        self.tab = self.new_tab()
        provider.will(self.reply)

    def new_tab(self, old: Tab | None = None) -> Tab:
        tab = Tab(self.folder, dict(os.environ))
        if old:
            old.close()
            tab.cells, tab.path, tab.notebook = old.cells, old.path, old.notebook
        servers = {
            "s": {
                "command": sys.executable,
                "args": [SERVER],
                "cwd": os.environ["SOAK_DISK"] + "/..",
            }
        }
        tab.do(
            f"%load_ext jupyter_pikuri\n%config Pikuri.mcp = {servers!r}\n%config Pikuri.context_window = 16000"
        )
        return tab

    def reply(self, request: Heard) -> Any:
        del provider.requests[:]
        return self.replies.pop(0) if request.tools and self.replies else "OK"

    def kill(self, which: Callable[[list[str]], bool]) -> None:
        for process in psutil.process_iter(["cmdline"]):
            if which(process.info["cmdline"] or [""]):
                with suppress(psutil.Error):
                    process.kill()

    def turn(self, number: int, fault: str) -> None:
        tab, prompt = self.tab, f"Turn {number}"
        calls = [
            [python(f"sum(range({number}))")],
            [call("bash", command="echo a; sleep 0.02; echo b")],
            [call("write", path="notes.txt", content=prompt)],
            [call("mcp_connect", server="s"), call("s__echo")],
        ]
        self.replies = [
            *calls[3 if "MCP" in fault else dice.randrange(4)],
            Say(["Some ", 0.02, "words"]),
        ]
        if refusal := {
            "dropped stream": Say(["So", DROP]),
            "429": Fail(429, headers={"Retry-After": 0}),
        }.get(fault):
            self.replies.insert(dice.randrange(len(self.replies)), refusal)
        kernel = psutil.Process(tab.manager.provisioner.pid)
        strikes: dict[str, Callable[[], object]] = {
            "interrupt": lambda: kernel.send_signal(2),
            "kernel killed": kernel.kill,
            "host killed": lambda: self.kill(lambda words: "jupyter_pikuri.models.host" in words),
            "MCP server killed": lambda: self.kill(lambda words: words[1:] == [SERVER]),
        }
        timer = threading.Timer(dice.uniform(0, 0.1), strikes.get(fault, lambda: None))
        ran = tab.ask(f"%%agent\n{prompt}", f"p{number}")
        tab.read(ran, lambda: ran.idle or ran.of_type("display_data"))
        timer.start()
        tab.read(ran, lambda: ran.idle or kernel.status() == "zombie")
        timer.join()
        if fault == "kernel killed":
            self.tab = self.new_tab(tab)
        else:
            # ipykernel sends no reply if an interrupt comes just after a cell's end.
            assert fault == "interrupt" or tab.finish(ran).ok, f"{prompt}, {fault}: {ran.error}"
            assert "text/html" in ran.turn or ran.error, f"{prompt} is left working."
            wait_for(lambda: tab.run("pass").ok)
        finished = ran.idle and not ran.error
        if finished and (fault != "interrupt" or "cancelled" not in ran.text):
            self.done.append(prompt)
            self.recorded += [prompt] * ("not recorded" not in ran.text)
            assert prompt in self.recorded or fault == "full disk", ran.text
        self.counts[fault] += 1

    def memory(self) -> list[float]:
        pids = (self.tab.manager.provisioner.pid, tell_running_hosts("status")[0]["pid"])
        return [round(psutil.Process(pid).memory_info().rss / 1e6, 1) for pid in pids]

    def run(self) -> None:
        last, sizes = "", []
        for number in range(TURNS):
            fault = dice.choices(list(FAULTS), list(FAULTS.values()))[0]
            calm = number >= TURNS - CALM_TURNS and fault in ("kernel killed", "host killed")
            # What a full disk refused is stored at the next turn, so the kernel must live to see it.
            if calm or number == TURNS - 1 or (last == "full disk" and fault == "kernel killed"):
                fault = "none"
            with full_disk(self.folder) if fault == "full disk" else nullcontext():
                self.turn(number, last := fault)
            if number in (TURNS - CALM_TURNS * 3 // 4, TURNS - 1):
                sizes.append(self.memory())
        print(f"Faults: {dict(self.counts)}")
        print(f"Kernel and host in MB, {CALM_TURNS * 3 // 4} turns apart: {sizes}")

    def check(self) -> None:
        home = Path(os.environ["PIKURI_HOME"])
        for path in home.rglob("*.sqlite"):
            assert sqlite3.connect(path).execute("pragma integrity_check").fetchone() == ("ok",), (
                path
            )
        turns = Conversation(
            MessageStore(home / "conversations.sqlite"), Address(self.tab.notebook, "default")
        ).turns
        stored = Counter(
            turn.prompt for turn in turns if turn.result and turn.result.status == "done"
        )
        record = Record.loads(self.tab.path.with_suffix(".pikuri.json").read_bytes(), "the record")
        lost = [p for p in self.done if stored[p] != 1] + sorted(
            {*self.recorded} - {t.prompt for t in record.turns}
        )
        tell_running_hosts("stop")
        with suppress(AssertionError):
            wait_for(lambda: len(psutil.pids()) <= 2, 10)
        strays = [
            p.cmdline()
            for p in psutil.process_iter()
            if p.pid not in (1, os.getpid()) and p.status() != "zombie"
        ]
        print(f"{len(self.done)} turns done, {len(self.recorded)} of them recorded")
        print(f"Lost: {lost}. Invalid requests: {provider.faults}. Stray processes: {strays}")
        assert not (lost or provider.faults or strays)


on_a_small_disk()
started = time.monotonic()
with private_home(provider, os.environ["SOAK_DISK"]) as work:
    soak = Soak(work)
    try:
        soak.run()
    finally:
        soak.tab.close()
    soak.check()
print(f"{TURNS} turns with seed {SEED} in {time.monotonic() - started:.0f} s")

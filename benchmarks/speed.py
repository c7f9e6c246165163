"""jupyter_pikuri beside openai-agents, in real kernels, against one local stand-in provider."""

import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from support.kernels import Kernel, wait_for, write_kernelspecs
from support.projects import Project
from support.provider import HANG, Provider, Say, python

from jupyter_pikuri.models.client import tell_running_hosts

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 5
WORD = "Penguin"
ROUTES = {
    "self-hosted": ("openai/stand-in", "/v1"),
    "OpenAI": ("openai/gpt-4o", "/v1"),
    "Anthropic": ("anthropic/claude-sonnet-5-5", ""),
}
OURS = ("%load_ext jupyter_pikuri", "%%agent --approve all --max-steps 500\nGo")
PEER = (
    """
from agents import Agent, Runner, function_tool, set_default_openai_api
set_default_openai_api("chat_completions")

@function_tool
def run_python(code: str) -> str:
    return repr(eval(code))

agent = Agent(name="peer", model="gpt-4o", tools=[run_python])
first = [True]
""",
    """
async for event in Runner.run_streamed(agent, "Go", max_turns=500).stream_events():
    if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
        print(event.data.delta, end="", flush=first.pop() if first else False)
""",
)
SLEEP = f"import time; print({WORD[:3]!r} + {WORD[3:]!r}); time.sleep(60)"
provider = Provider()
figures: dict[tuple[str, str], list[float]] = defaultdict(list)


@contextmanager
def fresh_kernel(route: str) -> Iterator[Kernel]:
    model, path = ROUTES[route]
    variables = {"PIKURI_MODEL": model, "PIKURI_API_BASE": provider.url + path}
    kernel = Kernel(Path(os.environ["PIKURI_HOME"]), os.environ | variables)
    kernel.do("pass")
    time.sleep(0.3)
    try:
        yield kernel
    finally:
        kernel.close()


def first_word(who: str, route: str, cells: tuple[str, str]) -> None:
    provider.clear()
    provider.will(Say([WORD, 0.3, " more"]))
    with fresh_kernel(route) as kernel:
        process = psutil.Process(kernel.manager.provisioner.pid)
        before, started = process.memory_info().rss, time.perf_counter()
        kernel.start(cells[0], stdin=True)
        ran = kernel.start(cells[1], stdin=True)
        kernel.read(ran, lambda: bool(ran.messages) and WORD in str(ran.messages[-1]["content"]))
        figures["Load to first word (ms)", who].append(1000 * (time.perf_counter() - started))
        assert kernel.finish(ran).ok, ran.error
        figures["Added to the kernel (MB)", who].append((process.memory_info().rss - before) / 1e6)


def warm_measures(who: str, route: str, cells: tuple[str, str]) -> None:
    def turn(*replies: Any) -> float:
        provider.clear()
        provider.will(*replies)
        started = time.perf_counter()
        ran = kernel.run(cells[1], answers=[])
        assert ran.ok, ran.error
        return 1000 * (time.perf_counter() - started)

    with fresh_kernel(route) as kernel:
        kernel.do(cells[0])
        turn(python("0"), WORD)
        figures["4,000 chunks (ms)", who].append(turn(Say([f"w{n} " for n in range(4000)])))
        if cells is OURS:
            for name, reply in (("stream", Say([WORD, HANG])), ("code", python(SLEEP))):
                figures[f"Interrupt to idle, in {name} (ms)", who].append(stop(kernel, reply))
            kernel.do("%agent reset")
        steps = turn(*(python(str(number)) for number in range(200)), WORD)
        figures["A tool step, of 200 (ms)", who].append(steps / 200)


def stop(kernel: Kernel, reply: Say) -> float:
    provider.will(reply)
    ran = kernel.start(OURS[1], stdin=True)
    kernel.read(ran, lambda: WORD in ran.everything)
    started = time.perf_counter()
    kernel.interrupt()
    kernel.finish(ran)
    took = time.perf_counter() - started
    wait_for(lambda: kernel.run("pass").ok)
    return 1000 * took


def one_round() -> None:
    first_word("openai-agents", "OpenAI", PEER)
    warm_measures("openai-agents", "OpenAI", PEER)
    for route in ROUTES:
        tell_running_hosts("stop")
        wait_for(lambda: not tell_running_hosts("status"))
        first_word(f"{route}, cold host", route, OURS)
        first_word(route, route, OURS)
        host = psutil.Process(tell_running_hosts("status")[0]["pid"])
        figures["The host (MB)", route].append(host.memory_info().rss / 1e6)
        warm_measures(route, route, OURS)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_kernelspecs(Path(folder, "kernels"))
        os.environ.update(
            dict.fromkeys(("PIKURI_HOME", "JUPYTER_PATH", "IPYTHONDIR"), folder),
            OPENAI_API_KEY="made-up-key",
            ANTHROPIC_API_KEY="made-up-key",
            OPENAI_BASE_URL=f"{provider.url}/v1",
            OPENAI_AGENTS_DISABLE_TRACING="1",
            PIKURI_REPLAY="live",
        )
        Project(Path(folder), {}).write(*OURS)  # So that each turn is recorded, as a user's is.
        try:
            for _ in range(ROUNDS):
                one_round()
        finally:
            tell_running_hosts("stop")
    medians = {key: statistics.median(values) for key, values in figures.items()}
    for (measure, who), value in sorted(medians.items(), key=lambda item: item[0][0]):
        peer = medians.get((measure, "openai-agents"))
        ratio = f"{value / peer:.2f} of the peer" if peer and who != "openai-agents" else ""
        print(f"{measure:36}{who:26}{value:9.1f}  {ratio}")


main()

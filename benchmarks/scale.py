"""Each feature at a usual size and at ten times that, through what users call."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from setting import Tab, private_home
from support.projects import LOAD, Project
from support.provider import Provider, call, python

from jupyter_pikuri import AgentConfig, SandboxPool, Settings, build_agent, testing

provider = Provider()


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def turn(tab: Tab, number: int, prompt: str = "Go") -> None:
    ran = tab.finish(tab.ask(f"%%agent\n{prompt} {number}", f"p{number}"))
    assert ran.ok, ran.error


def one_turn(folder: Path, set_up: str, *replies: Any, cells: int = 0, prompt: str = "Go") -> float:
    """The median of five, in a kernel that has had one."""
    with closing(Tab(folder, dict(os.environ), [f"v{n} = {n}" for n in range(cells)])) as tab:
        tab.do(f"{LOAD}\n{set_up}")
        provider.will(*(*replies, "Done") * 6)
        return statistics.median([timed(lambda n=n: turn(tab, n, prompt)) for n in range(6)][1:])


def cells(folder: Path, size: int) -> float:
    return one_turn(folder, "", cells=size)


def variables(folder: Path, size: int) -> float:
    made = (
        f"globals().update((f'x{{n}}', pd.Series([n]) if n % 5 else str(n)) for n in range({size}))"
    )
    return one_turn(folder, f"import pandas as pd\n{made}", python("len(x1)"))


def rows(folder: Path, size: int) -> float:
    made = f"df = pd.DataFrame({{'a': np.arange({size}), 'b': np.ones({size})}})"
    return one_turn(
        folder, f"import numpy as np, pandas as pd\n{made}", python("len(df)"), prompt="df"
    )


def lines_printed(folder: Path, size: int) -> float:
    return one_turn(folder, "", python(f"for n in range({size}): print(n)"))


def lines_from_bash(folder: Path, size: int) -> float:
    return one_turn(folder, "", call("bash", command=f"seq {size}"))


def files_around_bash(folder: Path, size: int) -> float:
    for number in range(size):
        (folder / str(number % 100)).mkdir(exist_ok=True)
        (folder / str(number % 100) / f"{number}.jpg").touch()
    return one_turn(folder, "", call("bash", command="true"))


def megabytes_read_past(folder: Path, size: int) -> float:
    with (folder / "big.csv").open("wb") as file:
        file.writelines((b"x" * 99 + b"\n") * 10_000 for _ in range(size))
    return one_turn(folder, "", call("read", path="big.csv", offset=size * 10_000 - 50))


def mcp_servers(folder: Path, size: int) -> float:
    servers = {f"s{number}": {"command": "never-started"} for number in range(size)}
    return one_turn(folder, f"%config Pikuri.mcp = {servers!r}")


def skills(folder: Path, size: int) -> float:
    for number in range(size):
        (skill := folder / ".claude" / "skills" / f"s{number}").mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\ndescription: About topic{number}\n---\nBody")
    return one_turn(folder, "")


def turns_in_a_tab(folder: Path, size: int) -> float:
    provider.will(lambda request: "Words " * 30)
    with closing(Tab(folder, dict(os.environ))) as tab:
        tab.do(LOAD)
        return timed(lambda: [turn(tab, number) for number in range(size)])


def turns_in_the_library(folder: Path, size: int) -> float:
    config = AgentConfig(folder=folder, settings=Settings(approve="all"))
    with build_agent(
        llm=testing.ScriptedModel(lambda request: "Words " * 30), config=config
    ) as agent:
        return timed(lambda: [agent.run_loop(f"Go {number}") for number in range(size)])


def turns_run_live(folder: Path, size: int) -> float:
    provider.will(lambda request: "Words " * 30)
    project = Project(folder, os.environ)
    project.write(*(f"%%agent\nGo {number}" for number in range(size)))
    return timed(project.run)


def turns_replayed(folder: Path, size: int) -> float:
    turns_run_live(folder, size)
    return timed(lambda: Project(folder, os.environ).pikuri("run", "a.ipynb", "--replay", "replay"))


def notebooks_replayed(folder: Path, size: int) -> float:
    turns_run_live(folder, 1)
    for number in range(1, size):
        for ending in ("ipynb", "pikuri.json"):
            (folder / f"{number}.{ending}").write_bytes((folder / f"a.{ending}").read_bytes())
    return timed(
        lambda: Project(folder, os.environ).pikuri("run", ".", "--replay", "replay", "--jobs", "2")
    )


def kernels_at_once(folder: Path, size: int) -> float:
    """Ten turns in each."""
    provider.will(lambda request: "Words " * 30)
    with ExitStack() as stack, ThreadPoolExecutor(size) as threads:
        tabs = [stack.enter_context(closing(Tab(folder, dict(os.environ)))) for _ in range(size)]
        for tab in tabs:
            tab.do(LOAD)
            turn(tab, 10)
        return timed(lambda: list(threads.map(lambda tab: [turn(tab, n) for n in range(10)], tabs)))


def pool() -> None:
    with closing(SandboxPool()) as workers:
        warm = []
        for _ in range(7):
            workers.warm(wait=True)
            warm.append(timed(lambda: workers.run("import pandas as pd; pd.Series([1, 2]).sum()")))
    start = [sys.executable, "-c", "import pandas"]
    cold = statistics.median(timed(lambda: subprocess.run(start, check=True)) for _ in range(7))
    print(
        f"a warm script {statistics.median(warm):.0f} ms, a cold Python with pandas {cold:.0f} ms"
    )


USUAL = {
    cells: 200,
    variables: 500,
    rows: 1_000_000,
    lines_printed: 10_000,
    lines_from_bash: 100_000,
    files_around_bash: 10_000,
    megabytes_read_past: 100,
    mcp_servers: 2,
    skills: 50,
    turns_in_a_tab: 50,
    turns_in_the_library: 50,
    turns_run_live: 50,
    turns_replayed: 50,
    notebooks_replayed: 10,
    kernels_at_once: 2,
}
for measure, usual in USUAL.items():
    if sys.argv[1:] and measure.__name__ not in sys.argv:
        continue
    times = []
    for size in (usual, 10 * usual):
        provider.clear()
        with private_home(provider) as work:
            times.append(measure(work, size))
    name = measure.__name__.replace("_", " ")
    print(
        f"{name:22}{usual:>10,}{times[0]:9,.0f} ms{10 * usual:>12,}{times[1]:9,.0f} ms", flush=True
    )
if not sys.argv[1:] or "pool" in sys.argv:
    pool()

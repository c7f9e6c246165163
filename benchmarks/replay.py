"""Replaying ten agent turns with `pikuri run`, beside nbclient on the exported notebook."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from support.kernels import write_kernelspecs
from support.projects import LOAD, Project
from support.provider import Provider, cell, python

TURNS, ROUNDS = 10, 7
DATA = """import numpy as np, pandas as pd
rng = np.random.default_rng(0)
df = pd.DataFrame({{"group": rng.integers(20, size={rows}), "value": rng.random({rows})}})"""


def measure(folder: Path, rows: int) -> None:
    provider = Provider()
    write_kernelspecs(folder / "kernels")
    variables = dict.fromkeys(("PIKURI_HOME", "JUPYTER_PATH", "IPYTHONDIR"), str(folder))
    variables |= {"PIKURI_MODEL": "openai/stand-in", "PIKURI_API_BASE": provider.url}
    project = Project(folder, os.environ | variables)
    prompts = (f"%%agent\nSummarise group {n} of df" for n in range(TURNS))
    project.write(LOAD, DATA.format(rows=rows), *prompts)
    for n in range(TURNS):
        part = f"df[df['group'] == {n}]['value']"
        provider.will(
            python(f"{part}.count()"), cell(f"{part}.describe()"), f"**Group {n}** of `df`."
        )
    project.run()
    project.pikuri("export", "a.ipynb", "-o", "plain.ipynb")
    commands = {
        "pikuri run": ("pikuri", "run", "a.ipynb", "--replay", "replay"),
        "nbclient, recorded": ("jupyter-execute", "a.ipynb"),
        "nbclient, exported": ("jupyter-execute", "plain.ipynb"),
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            started = time.perf_counter()
            project.call(*command, PIKURI_REPLAY="replay")
            times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(values) for name, values in times.items()}
    for name, seconds in medians.items():
        ratio = seconds / medians["nbclient, exported"]
        print(f"{rows:>10,} rows  {name:20}{seconds:6.2f} s  {ratio:.2f}")


for size in (10_000, 1_000_000):
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), size)

"""Run a notebook and print its cells and their outputs."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from jupyter_pikuri.agent.outputs import output_text
from jupyter_pikuri.models.client import tell_running_hosts


def show(cell: nbformat.NotebookNode, **_: object) -> None:
    print(f"\nIn [{cell.execution_count}]: {cell.source}\n", flush=True)
    print("".join(map(output_text, cell.outputs)), end="", flush=True)


path = Path(sys.argv[1])
try:
    NotebookClient(nbformat.read(path, 4), on_cell_executed=show).execute(cwd=path.parent)
finally:
    tell_running_hosts("stop_if_unused")

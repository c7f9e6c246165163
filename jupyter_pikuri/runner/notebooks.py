"""Reading notebooks as people have them, and preparing them for a run."""

from __future__ import annotations

import glob
import json
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from ..agent.text import one_line
from ..replay.files import steady_ids
from ..replay.record import CONFLICT_MARKER
from .outcomes import UsageError

MAX_BYTES = 512 * 2**20
LOAD = "%load_ext jupyter_pikuri"
_INJECTED = "injected-parameters"


def find_notebooks(arguments: Sequence[str]) -> Iterator[tuple[Path, Path]]:
    """Each notebook, and its path below the folder that named it. Windows leaves globs to us."""
    for argument in arguments:
        matches = [argument] if os.path.exists(argument) else glob.glob(argument, recursive=True)
        if not matches:
            raise UsageError(f"There is no {argument}.")
        for path in map(Path, sorted(matches)):
            if not path.is_dir():
                if path.suffix == ".ipynb" or matches == [argument]:
                    yield path, Path(path.name)
                continue
            inside = (found.relative_to(path) for found in sorted(path.rglob("*.ipynb")))
            yield from ((path / p, p) for p in inside if not any(n[0] == "." for n in p.parts))


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(
                f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Clear its outputs."
            )
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def parse_notebook(data: bytes, path: Path) -> NotebookNode:
    """Any of nbformat 3 to 4.5, as 4.5 with an id on each cell."""
    if CONFLICT_MARKER.search(data):
        raise UsageError(f"{path} has Git conflict markers. Resolve the conflict first.")
    try:
        document = json.loads(data)
        if document["nbformat"] not in (3, 4):
            raise ValueError(f"nbformat {document['nbformat']} is not supported")
        given = [cell.get("id") for cell in document.get("cells", ())]
        with warnings.catch_warnings(action="ignore"):
            notebook: Any = nbformat.convert(nbformat.reader.reads(json.dumps(document)), 4)
        cells = notebook.cells
        ids = steady_ids(zip(given or [None] * len(cells), (c.source for c in cells), strict=True))
        for cell, cell_id in zip(cells, ids, strict=True):
            cell.id, cell.source = cell_id, cell.source.replace("\r\n", "\n")
            cell.setdefault("metadata", NotebookNode())
            if cell.cell_type == "code":
                cell.setdefault("outputs", [])
                cell.setdefault("execution_count", None)
        if not isinstance(notebook.metadata.get("pikuri", {}), dict):
            del notebook.metadata["pikuri"]
        notebook.nbformat_minor = max(notebook.nbformat_minor, 5)
        return nbformat.from_dict(notebook)  # type: ignore[no-any-return]
    except Exception as error:
        cause = one_line(f"{type(error).__name__}: {error}", 200)
        remedy = "Open and save it in Jupyter, or restore it from version control."
        raise UsageError(f"{path} is not a readable notebook ({cause}). {remedy}") from None


def to_text(notebook: NotebookNode) -> str:
    # Not `nbformat.writes`, which logs a complaint about each field that its schema lacks.
    text: str = nbformat.v4.writes(notebook)
    return text.encode(errors="backslashreplace").decode() + "\n"


def new_notebook(kernel: str | None) -> NotebookNode:
    spec = {"name": kernel or "python3", "display_name": kernel or "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(LOAD)]
    notebook: NotebookNode = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec})
    return notebook


def append_prompt(notebook: NotebookNode, prompt: str) -> None:
    if not any(LOAD in cell.source for cell in notebook.cells):
        notebook.cells.append(nbformat.v4.new_code_cell(LOAD))
    notebook.cells.append(nbformat.v4.new_code_cell(f"%%agent\n{prompt}"))


def _literal(text: str) -> str:
    """As in papermill, what looks like a number, a boolean or None is one."""
    if text in ("True", "False", "None"):
        return text
    with suppress(ValueError):
        if str(int(text)) == text:  # Not 007, which is a code.
            return text
        return repr(text)
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return repr(float(text))
    return repr(text)


def inject_parameters(notebook: NotebookNode, parameters: Sequence[Sequence[str]]) -> None:
    def tagged(tag: str) -> list[int]:
        return [
            at for at, cell in enumerate(notebook.cells) if tag in cell.metadata.get("tags", ())
        ]

    lines = ["# Parameters", *(f"{name} = {_literal(value)}" for name, value in parameters)]
    source = "\n".join(lines)
    if earlier := tagged(_INJECTED):
        notebook.cells[earlier[0]].source = source
    else:
        cell = nbformat.v4.new_code_cell(source, metadata={"tags": [_INJECTED]})
        notebook.cells.insert([-1, *tagged("parameters")][-1] + 1, cell)

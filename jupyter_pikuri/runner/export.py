"""`pikuri export`: a notebook that needs no jupyter_pikuri."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import nbformat
from nbformat import NotebookNode

from .. import paths
from ..ipython.failures import AgentError
from ..ipython.flags import Options, parse_flags, split_magic
from ..notebook.protocol import Cell
from ..replay.matching import find_turn, relink
from ..replay.record import Record, RecordedTurn, RecordError
from .notebooks import to_text
from .outcomes import UsageError
from .targets import Target

_OURS = re.compile(
    r"^(%(re|un)?load_ext jupyter_pikuri|%config Pikuri\b.*|%agent(?! fix\b)( .*)?"
    r"|from jupyter_pikuri import tool)[ \t]*$\n?",
    re.M,
)
_LOOKS = ("run_python", "inspect", "read", "checklist", "list_cells")
_TOOL = re.compile(r"^@tool(\(.*\))?[ \t]*\n", re.M)
_STILL_OURS = re.compile(
    r"import.*jupyter_pikuri|from jupyter_pikuri|^\s*%agent\b|_magic\(\s*.agent\b", re.M
)
_CODE_OR_MARKUP = re.compile(r"(?<!\\)(```.*?```|`[^`\n]+`)|<(?=[A-Za-z/!?])|!(?=\[)", re.S)


def _as_text(markdown: str) -> str:
    """A Markdown cell would honour HTML and load images, which an answer never did."""
    return _CODE_OR_MARKUP.sub(lambda m: m[1] or {"<": "&lt;", "!": "&#33;"}[m[0]], markdown)


def _turn_cells(turn: RecordedTurn, options: Options) -> Iterator[NotebookNode]:
    yield nbformat.v4.new_markdown_cell(
        indent(_as_text(turn.prompt.strip()), "> ", lambda line: True)
    )
    for call in () if turn.kept else turn.calls:
        if call.is_inline_cell and call.status in ("ok", "error"):
            if not call.output:
                is_code = call.arguments.get("cell_type", "code") == "code"
                text = f"```python\n{call.code}\n```" if is_code else call.code
                yield nbformat.v4.new_markdown_cell(_as_text(text))
            else:  # One that failed may have had effects before it did.
                tags = {"tags": ["raises-exception"]} if call.status == "error" else {}
                yield nbformat.v4.new_code_cell(call.code, metadata=tags)
    others = (
        c
        for c in turn.calls
        if c.status == "ok" and c.name not in _LOOKS and not c.name.endswith("_cell")
    )
    if names := ", ".join(dict.fromkeys(call.name for call in others)):
        yield nbformat.v4.new_markdown_cell(
            _as_text(f"*Done once, and not repeated here: {names}.*")
        )
    answer = turn.replies[-1].text
    yield nbformat.v4.new_markdown_cell(_as_text(answer))
    if options.out:
        yield nbformat.v4.new_code_cell(
            f"from types import SimpleNamespace\n\n"
            f'{options.out} = SimpleNamespace(text={answer!r}, status="done")'
        )


def _plain_cells(cell: NotebookNode, number: int, record: Record) -> Iterator[NotebookNode]:
    magic = split_magic(cell.source.splitlines(keepends=True)) if cell.cell_type == "code" else None
    if not magic:
        if cell.cell_type == "code" and (source := _OURS.sub("", cell.source)) != cell.source:
            if not source.strip():
                return
            cell.source = source.strip("\n")
        if cell.cell_type == "code" and _STILL_OURS.search(cell.source):
            raise UsageError(f"Cell {number} uses jupyter_pikuri from code. Rewrite it to export.")
        yield cell
        return
    line, body = magic
    command, _, rest = line.partition(" ") if body is None else ("", "", line)
    if body is None and command != "fix":
        return
    options = parse_flags(rest)
    prompt = options.fix_prompt if body is None else options.prompt(body)
    if turn := find_turn(record, RecordedTurn("", cell.id, prompt, options.recorded_flags)):
        for at, made in enumerate(_turn_cells(turn, options)):
            made.id = f"{cell.id[:56]}-{at}"
            yield made
    elif body is not None:
        raise RecordError(f"Cell {number} has no record. Run it first: pikuri run --in-place")


def export(arguments: Namespace) -> int:
    path = Path(arguments.notebook)
    out = arguments.output and Path(arguments.output)
    if not path.is_file():
        raise UsageError(f"There is no notebook {path}.")
    if out and out.resolve() == path.resolve():
        raise UsageError("-o names the notebook itself, whose prompts would be lost.")
    if out and out.suffix != ".ipynb":
        raise UsageError("-o must name a notebook, ending in .ipynb.")
    notebook, text = Target(path).read()
    record = Record.loads(text.encode(), path.name) if text else Record()
    relink(record, [Cell(cell.id, cell.cell_type, cell.source) for cell in notebook.cells])
    if any("from jupyter_pikuri import tool" in cell.source for cell in notebook.cells):
        for cell in notebook.cells:
            cell.source = _TOOL.sub("", cell.source) if cell.cell_type == "code" else cell.source
    try:
        cells = enumerate(notebook.cells, 1)
        notebook.cells = [made for at, cell in cells for made in _plain_cells(cell, at, record)]
    except AgentError as error:
        raise UsageError(str(error)) from None
    notebook.metadata.pop("pikuri", None)
    if out:
        paths.write_atomically(out, to_text(notebook), shared=True)
    else:
        sys.stdout.buffer.write(to_text(notebook).encode())
    return 0

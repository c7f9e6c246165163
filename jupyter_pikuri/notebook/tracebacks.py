"""Errors as the model should read them: the user's own lines, and the message."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ..agent.text import clip, one_line, without_escapes
from .protocol import Cell

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

_MOST_FRAMES = 6


def _is_cell(shell: InteractiveShell, filename: str) -> bool:
    return shell.compile.format_code_name(filename) is not None


def short_traceback(shell: InteractiveShell, error: BaseException) -> list[str]:
    frames = [(f.f_code, line) for f, line in traceback.walk_tb(error.__traceback__)]
    own = [frame for frame, _ in groupby(frames) if _is_cell(shell, frame[0].co_filename)]
    if len(own) > _MOST_FRAMES:
        own = own[:2] + own[2 - _MOST_FRAMES :]
    lines = []
    for code, number in own:
        inside = "" if code.co_name == "<module>" else f", in {code.co_name}"
        source = one_line(linecache.getline(code.co_filename, number or 0), 200)
        lines.append(f"line {number}{inside}: {source}")
    if own and frames[-1] != own[-1]:
        code, number = frames[-1]
        place = "/".join(PurePath(code.co_filename).parts[-2:])
        lines.append(f"raised in {place}:{number}, {code.co_name}")
    if isinstance(error, SyntaxError) and error.text:
        lines.append(f"line {error.lineno}: {one_line(error.text, 200)}")
    lines.append(_message(error))
    members = error.exceptions[:5] if isinstance(error, BaseExceptionGroup) else ()
    for cause in map(_message, filter(None, (*members, error.__cause__))):
        if cause != lines[-1]:
            lines.append(f"caused by {one_line(cause, 300)}")
    return lines


def _message(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{type(error).__name__}: {error.msg}"
    text = "".join(traceback.format_exception_only(error)).strip()
    return clip(without_escapes(text), 30, 2000)


@dataclass(frozen=True, eq=False)
class CellError:
    source: str
    traceback: str
    cell_id: str | None = None
    kind: str = ""

    def came_from(self, cell_id: str, source: str) -> bool:
        return source.strip() == self.source.strip() and self.cell_id in (None, cell_id)


class LatestError:
    """The last error of the user's own cells, until that cell runs well."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.error: CellError | None = None
        self.cells_since = 0
        earlier: Any = getattr(sys, "last_value", None)  # From before the extension was loaded.
        if isinstance(earlier, Exception):
            files = (f.f_code.co_filename for f, _ in traceback.walk_tb(earlier.__traceback__))
            file = next((name for name in files if _is_cell(shell, name)), "")
            self._keep("".join(linecache.getlines(file)), earlier, None)

    def note(self, result: ExecutionResult) -> None:
        error = result.error_before_exec or result.error_in_exec
        info: Any = result.info
        source, cell_id = info.raw_cell or "", info.cell_id
        if isinstance(error, Exception):
            self._keep(source, error, cell_id)
        elif self.error and not error:
            same = source == self.error.source or (cell_id and cell_id == self.error.cell_id)
            self.cells_since += 1
            if same:
                self.error = None

    def locate(self, cells: Iterable[Cell]) -> None:
        """An error from before the extension was loaded does not know its cell."""
        if (error := self.error) and not error.cell_id:
            found = (cell for cell in cells if cell.error and error.came_from(cell.id, cell.source))
            self.error = replace(error, cell_id=cell.id) if (cell := next(found, None)) else error

    def _keep(self, source: str, error: Exception, cell_id: str | None) -> None:
        lines = "\n".join(short_traceback(self._shell, error))
        self.error = CellError(source, lines, cell_id, type(error).__name__)
        self.cells_since = 0

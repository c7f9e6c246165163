"""A change to a file: showing it, making it and taking it back."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from .. import paths
from ..agent.model import Json
from ..agent.text import count, one_line
from ..agent.tool import ToolError

LARGEST_FILE = 10 * 2**20
_CONTEXT_LINES = 3
_LONGEST_SHOWN = 20_000


def exact_text(path: Path) -> str | None:
    """Text that gives the same bytes back, whatever they are. None if there is no such file."""
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        raise ToolError(f"{path.name} is not a file.")
    if path.stat().st_size > LARGEST_FILE:
        limit = f"{LARGEST_FILE >> 20} MiB"
        raise ToolError(f"{path.name} is over {limit}, too large to undo. Use bash or Python.")
    return path.read_bytes().decode(errors="surrogateescape")


def imported_as(path: Path) -> str | None:
    """The name under which this process has imported the file."""
    for name, module in list(sys.modules.items()) if path.suffix == ".py" else ():
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.endswith(path.name) and Path(file).resolve() == path:
            return name
    return None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(_bytes(text)).hexdigest()


@dataclass(frozen=True)
class FileChange:
    path: Path
    before: str | None
    after: str

    def excerpts(self) -> tuple[str, str]:
        """Both sides, without the lines far from any that differ."""
        old, new = (self.before or "").split("\n"), self.after.split("\n")
        same_start = len(os.path.commonprefix([old, new]))  # noqa: RUF071
        same_end = len(os.path.commonprefix([old[same_start:][::-1], new[same_start:][::-1]]))  # noqa: RUF071
        start, end = max(same_start - _CONTEXT_LINES, 0), max(same_end - _CONTEXT_LINES, 0)
        heading = [f"[from line {start + 1}]"] if start else []
        before, after = (
            "\n".join(heading + lines[start : len(lines) - end]) for lines in (old, new)
        )
        if len(before) > len(after) + _LONGEST_SHOWN:
            rest = count(before.count("\n", len(after) + _LONGEST_SHOWN), "more line")
            before = f"{before[: len(after) + _LONGEST_SHOWN]}\n[and {rest}]"
        return before, after

    def for_undo(self) -> Json:
        made = [str(folder) for folder in self.path.parents if not folder.exists()]
        sides = {"before": self.before, "after": _digest(self.after)}
        return {
            "kind": "file",
            "path": str(self.path),
            **sides,
            "folders": made,
            "module": imported_as(self.path),
        }

    def make(self) -> None:
        paths.write_atomically(self.path, _bytes(self.after), shared=True)


def undo_files(changes: Sequence[Json]) -> str:
    """A file that was changed again since stays as it is."""
    kept: set[str] = set()
    for change in reversed(changes):
        path = Path(change["path"])
        try:
            now = None if path != path.resolve() else _digest(exact_text(path))
            if change["path"] in kept or now not in (change["after"], _digest(change["before"])):
                kept.add(change["path"])
            elif change["before"] is not None:
                FileChange(path, None, change["before"]).make()
            elif now:
                path.unlink()
        except (ToolError, OSError):
            kept.add(change["path"])
        with suppress(OSError):  # One that is not empty stays.
            for folder in change["folders"]:
                os.rmdir(folder)
    undone = count(len({change["path"] for change in changes} - kept), "file")
    names = ", ".join(sorted(one_line(Path(path).name, 100) for path in kept))
    return f"Undid the changes to {undone}." + (
        f" Left as it was changed since: {names}." if kept else ""
    )

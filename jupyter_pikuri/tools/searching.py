"""`grep` and `glob`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..agent.configurator import Configurator, Extension
from ..agent.model import Check
from ..agent.text import count
from ..agent.tool import Tool, ToolContext, ToolError, ToolResult
from .reading import is_binary
from .workspace import Workspace

_MOST_FOUND = 150
_LONGEST_LINE = 2**20
_AROUND = 100


def _listed(found: Iterable[str]) -> str:
    lines = list(islice(found, _MOST_FOUND + 1))
    more = ["[There are more. Narrow the search.]"] if len(lines) > _MOST_FOUND else []
    return "\n".join(lines[:_MOST_FOUND] + more) or "Nothing matches."


def _without_braces(pattern: str) -> list[str]:
    if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern)):
        return [pattern]
    head, tails = pattern[: braces.start()], _without_braces(pattern[braces.end() :])
    return [head + choice + tail for choice in braces[1].split(",") for tail in tails][:100]


class SearchTools(Extension):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def configure(self, c: Configurator) -> None:
        c.add_sub_agent_tool(Tool(self.glob, read_only=True))
        c.add_sub_agent_tool(Tool(self.grep, read_only=True))

    def _files(self, folder: str, pattern: str, check: Check) -> Iterator[Path]:
        import pathspec

        if not (top := self._workspace.resolve(folder)).exists():
            raise ToolError(f"There is no {folder}.")
        if top.is_file():
            yield top
        pattern = pattern.removeprefix(str(top)).removeprefix("./")
        wanted = pathspec.GitIgnoreSpec.from_lines(_without_braces(pattern))
        folders, seen = [top], {top}
        for start in folders:
            for entry, closed in self._workspace.walk(start, check):
                path = Path(entry.path)
                with suppress(ToolError):
                    real = self._workspace.resolve(entry.path) if entry.is_symlink() else path
                    if (
                        entry.is_symlink()
                        and entry.is_dir()
                        and not any(map(real.is_relative_to, seen))
                    ):
                        folders.append(path)
                        seen.add(real)
                    elif (
                        not closed and entry.is_file() and wanted.match_file(path.relative_to(top))
                    ):
                        yield path

    def glob(self, pattern: str, context: ToolContext, path: str = ".") -> ToolResult:
        """List the files below `path` that match a pattern such as `*.csv` or `src/**/*.py`."""
        text = _listed(map(self._workspace.shown, self._files(path, pattern, context.check)))
        return ToolResult.shareable(text)

    def grep(
        self, pattern: str, context: ToolContext, path: str = ".", glob: str = "*"
    ) -> ToolResult:
        """Find lines by a Python regular expression, in the files below `path` that match `glob`.
        Gives file:line: text."""
        try:
            wanted = re.compile(pattern)
        except re.error as error:
            raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None
        files, self._binaries = self._files(path, glob, context.check), 0
        found = (line for file in files for line in self._matches(file, wanted, context.check))
        text = _listed(found)
        skipped = f"\n[Not searched: {count(self._binaries, 'binary or UTF-16 file')}.]"
        return ToolResult(text + (skipped if self._binaries else ""), long=True)

    def _matches(self, path: Path, wanted: re.Pattern[str], check: Check) -> Iterator[str]:
        with suppress(OSError), path.open("rb") as file:
            number, pieces = 1, iter(lambda: file.readline(_LONGEST_LINE), b"")
            self._binaries += (binary := is_binary(file))
            for at, data in enumerate(() if binary else pieces):
                if not at % 10_000:
                    check()
                line = data.decode("utf-8" if at else "utf-8-sig", "replace").rstrip("\r\n")
                if match := wanted.search(line):
                    start = max(match.start() - _AROUND, 0)
                    excerpt = line[start : start + 3 * _AROUND]
                    yield f"{self._workspace.shown(path)}:{number}: {excerpt}"
                number += data.endswith(b"\n")

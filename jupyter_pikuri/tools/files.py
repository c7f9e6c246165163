"""`read`, `write` and `edit`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ..agent.configurator import Configurator, Extension
from ..agent.events import Changed
from ..agent.model import Json
from ..agent.outputs import note
from ..agent.secrets import MASK
from ..agent.text import count, encodable
from ..agent.tool import Proposal, Tool, ToolContext, ToolError, ToolResult
from ..agent.working import WorkingMemory
from . import reading
from .changes import FileChange, exact_text, imported_as
from .workspace import Workspace

if TYPE_CHECKING:
    from ..agent.core import Agent

FILES = "files"
_BOM = "\ufeff"
_LINE_END = re.compile(r"\r?\n")


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _only_place(text: str, old: str, name: str) -> tuple[int, int]:
    """Line endings do not count: `read` shows none, so the model cannot know the file's."""
    plain, old = text.replace("\r\n", "\n"), old.replace("\r\n", "\n")
    if (start := plain.find(old)) < 0:
        raise ToolError(f"old_string is not in {name}. Read it, and copy the text exactly.")
    if plain.find(old, start + 1) >= 0:
        times = max(plain.count(old), 2)
        raise ToolError(f"old_string occurs {times:,} times. Include more of what is around it.")

    def in_text(at: int) -> int:
        line = text.split("\n", plain.count("\n", 0, at))[-1]
        return len(text) - len(line) + at - plain.rfind("\n", 0, at) - 1

    return in_text(start), in_text(start + len(old))


class FileTools(Extension):
    def __init__(self, workspace: Workspace, working: WorkingMemory) -> None:
        self._workspace, self._working = workspace, working
        # What the user was shown to approve: the call makes this change, or none.
        self._change = FileChange(Path(), None, "")

    def configure(self, c: Configurator) -> None:
        c.add_tool(Tool(self.read, read_only=True))
        c.add_tool(Tool(self.write, grant=FILES, propose=self._propose_write, can=()))
        c.add_tool(Tool(self.edit, grant=FILES, propose=self._propose_edit, can=["private"]))

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    @property
    def _seen(self) -> dict[str, str]:
        seen: dict[str, str] = self._working.state.setdefault("files", {})
        return seen

    def read(
        self, path: str, context: ToolContext, offset: int = 0, limit: int = 200
    ) -> ToolResult:
        """Read a project file or image, or list a folder. offset is lines to skip."""
        real = self._workspace.resolve(path)
        if offset < 0 or limit < 1:
            raise ToolError("offset must be 0 or more, and limit 1 or more.")
        limit = min(limit, reading.MOST_LINES)
        if real.is_dir():
            names = sorted(
                entry.name + ("/" if entry.is_dir() else "") for entry in os.scandir(real)
            )
            more = f"\n[For more: offset={offset + limit}]" if len(names) > offset + limit else ""
            listing = "\n".join(names[offset : offset + limit]) + more or "(empty folder)"
            return ToolResult.shareable(listing, long=True)
        if not real.is_file():
            raise ToolError(f"There is no file {path}. Read its folder to see what is there.")
        self._seen[str(real)] = _stamp(real)
        return reading.window(real, path, offset, limit, context.check)

    def _current(self, name: str) -> tuple[Path, str | None]:
        path = self._workspace.resolve(name, writing=True)
        before = exact_text(path)
        if before is not None and self._seen.get(str(path), _stamp(path)) != _stamp(path):
            raise ToolError(f"{name} changed since you read it. Nothing was done. Read it again.")
        if before is not None and not os.access(path, os.W_OK):
            raise ToolError(f"{name} is read-only.")
        return path, before

    def _proposal(self, change: FileChange, verb: str) -> Proposal:
        name, before = self._workspace.shown(change.path), change.before or ""
        masks = self._agent.parts.secrets.mask(before) != before
        if masks and change.after.count(MASK) > before.count(MASK):
            raise ToolError(f"{MASK} stands for a key, which this would destroy. Edit around it.")
        self._change = change
        old, new = change.excerpts()
        return Proposal(new, "text", before=old, question=f"{verb} {name}?", label=name)

    def _propose_write(self, arguments: Json) -> Proposal:
        path, before = self._current(arguments["path"])
        content = arguments["content"]
        if before and str(path) in self._seen:  # `read` showed neither of these.
            if "\r" not in content and before.count("\r\n") == before.count("\n") > 0:
                content = content.replace("\n", "\r\n")
            content = _BOM + content.removeprefix(_BOM) if before[0] == _BOM else content
        change = FileChange(path, before, content)
        return self._proposal(change, "Create" if before is None else "Overwrite")

    def _propose_edit(self, arguments: Json) -> Proposal:
        name, old, new = arguments["path"], arguments["old_string"], arguments["new_string"]
        path, before = self._current(name)
        if before is None:
            raise ToolError(f"There is no file {name}. To create it, use write.")
        if not old:
            raise ToolError("old_string is empty. Give the text to replace.")
        if encodable(before) != before and not (
            new.isascii() and old.isascii() and "\\x" not in old
        ):
            raise ToolError(f"{name} is not UTF-8, so only ASCII in it can be edited. Use Python.")
        start, end = _only_place(before, old, name)
        ending = _LINE_END.search(before, start) or _LINE_END.search(before)
        new = _LINE_END.sub(ending[0], new) if ending else new
        return self._proposal(FileChange(path, before, before[:start] + new + before[end:]), "Edit")

    def _make(self, name: str, verb: str) -> ToolResult:
        change = self._change
        if self._current(name) != (change.path, change.before):
            raise ToolError(f"{name} changed meanwhile. Nothing was done. Read it again.")
        self._agent.emit(Changed(self._agent.id, change.for_undo()))
        change.make()
        self._seen[str(change.path)] = _stamp(change.path)
        text = f"{verb} {self._workspace.shown(change.path)}."
        if not (module := imported_as(change.path)):
            return ToolResult.shareable(text, outputs=[])
        stale = f"The kernel keeps the old {module} until it is reloaded or restarted."
        return ToolResult.shareable(f"{text} {stale}", outputs=[note(stale)])

    def write(self, path: str, content: str) -> ToolResult:
        """Create or overwrite a project file."""
        return self._make(path, f"Wrote {count(len(content.splitlines()), 'line')} to")

    def edit(self, path: str, old_string: str, new_string: str) -> ToolResult:
        """Replace the one exact occurrence of old_string in a project file."""
        return self._make(path, "Edited")

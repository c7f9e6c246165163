"""`checklist(items)`: a task list for long jobs."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ..agent.configurator import Configurator, Extension
from ..agent.events import TasksChanged
from ..agent.text import one_line
from ..agent.tool import Tool, ToolError, ToolResult
from ..agent.working import WorkingMemory

if TYPE_CHECKING:
    from ..agent.core import Agent

_MOST_ITEMS = 40
_ITEM = re.compile(r"(?:[-*] )?(?:\[([ xX>]?)\] ?)?(.*)")


class Checklist(Extension):
    def __init__(self, working: WorkingMemory) -> None:
        self._working = working

    def configure(self, c: Configurator) -> None:
        c.add_tool(Tool(self.checklist, read_only=True, can=()))

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def checklist(self, items: list[str]) -> ToolResult:
        """Show your whole plan, only for a job of many steps. Start an item with [x] if done, [>]
        if current. Send it along with other calls."""
        if len(items) > _MOST_ITEMS:
            raise ToolError(f"Keep it to {_MOST_ITEMS} items.")
        parsed = filter(None, (_ITEM.fullmatch(one_line(item, 200)) for item in items))
        tasks = [f"[{(each[1] or ' ').lower()}] {each[2]}" for each in parsed if each[2]]
        self._working.tasks = tasks = self._agent.parts.secrets.mask_all(tasks)
        self._agent.emit(TasksChanged(self._agent.id, tasks))
        done = sum(task.startswith("[x]") for task in tasks)
        return ToolResult(f"{done} of {len(tasks)} done.", outputs=[], sources=[])

"""`privacy = "schema"`: the model works on the shape of the data, and never sees a value."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ..agent.configurator import Configurator, Extension
from ..agent.history import message_text
from ..agent.model import Message
from ..agent.tool import AnyTool, ToolResult
from ..agent.working import SKILL_NOTE, WorkingMemory

if TYPE_CHECKING:
    from ..agent.core import Agent

_PROMPT = """\
The user keeps their data private: you are sent names, columns, shapes and error types, but no \
values, outputs, plots or file contents. They see every output, so write code that shows the \
answer, and do not try to get values by another route."""
_WITHHELD = "[Withheld for privacy. The user sees it.]"
_MARK = "pikuri_schema_only"
_OUR_BLOCKS = re.compile(r"<(notebook|memory|notice)>\n.*?\n</\1>\n*", re.S)


def _without_values(message: Message) -> Message:
    """For a message from before the setting was on, or from a replay."""
    if message["role"] == "user":
        return {"role": "user", "content": _OUR_BLOCKS.sub("", message_text(message)) or _WITHHELD}
    if message["role"] == "tool":
        return {**message, "content": _WITHHELD}
    calls = [
        {"id": call["id"], "type": "function", "function": {**call["function"], "arguments": "{}"}}
        for call in message.get("tool_calls", ())
    ]
    return {"role": "assistant", "content": _WITHHELD} | ({"tool_calls": calls} if calls else {})


class SchemaOnly(Extension):
    def __init__(self, working: WorkingMemory) -> None:
        self._working = working
        self._stamp: Message = {}

    def configure(self, c: Configurator) -> None:
        c.append_system_prompt(_PROMPT)
        c.filter_results(self._result)
        c.add_view(lambda messages: [m if _MARK in m else _without_values(m) for m in messages])
        c.on_close(lambda: self._stamp.pop(_MARK, None))

    def bind(self, agent: Agent) -> None:
        history, working = agent.history, self._working
        self._stamp, history.stamp[_MARK] = history.stamp, True
        if history.messages and _MARK not in history.messages[-1]:
            working.notes = {k: v for k, v in working.notes.items() if k.startswith(SKILL_NOTE)}
            working.tasks, history.note = [], ""

    def _result(self, tool: AnyTool | None, result: ToolResult) -> ToolResult:
        if tool and "private" not in tool.can:
            return result
        if result.without_values == result.text:
            return replace(result, images=())
        text = "\n".join(filter(None, [result.without_values, _WITHHELD]))
        return ToolResult(text, is_error=result.is_error, sources=result.sources)

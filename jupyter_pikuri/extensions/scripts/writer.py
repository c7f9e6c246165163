"""The one adapter between a task and the model that scripts it."""

from __future__ import annotations

import re
import time
from typing import NamedTuple

from ...agent.core import Agent
from ...agent.model import Model, Usage
from ...agent.tool import ToolError

_PROMPT = """\
Write one Python script for the task, and reply with it alone, in a code fence.
The variables and functions listed are already defined. Import what else you need. There is no \
network and no project file. Print the answer, briefly. matplotlib figures are shown."""
_FENCED = re.compile(r"^(`{3,})[^\n`]*\n(.*?)^\1", re.S | re.M)


class Written(NamedTuple):
    text: str
    usage: Usage
    seconds: float


class ScriptWriter:
    """Remembers its attempts at one task, and nothing of the chat."""

    def __init__(self, model: Model, parent: Agent) -> None:
        self._agent = Agent(model, _PROMPT, id="script writer", parent=parent)

    def write(self, message: str) -> Written:
        started = time.monotonic()
        result = self._agent.run_loop(message)
        if result.status != "done":
            raise ToolError(f"The script model gave no script: {result.reason}")
        blocks = [found[2] for found in _FENCED.finditer(result.text)]
        script = max(blocks, key=len, default=result.text).strip()
        return Written(script, result.usage, time.monotonic() - started)

"""Writing down a live turn."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ..agent import events
from ..agent.configurator import Configurator, Extension
from ..agent.model import Json
from ..agent.result import WEB
from ..agent.tool import Proposal
from ..notebook.protocol import Cell
from .digests import outputs_digest, source_digest
from .inputs import FILE, InputCollector, bound_digests, changed_since, current_digest
from .record import RecordedCall, RecordedReply, RecordedTurn

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from ..agent.core import Agent

_RUN_CODE = ("run_python", "insert_cell", "edit_cell", "run_cell")


class Recorder(Extension):
    def __init__(self, turn: RecordedTurn, shell: InteractiveShell, out: str | None) -> None:
        self._turn, self._shell = turn, shell
        self._inputs = InputCollector(shell, ignored=out)
        self._proposal = Proposal()
        self._started, self._script = False, ""
        self._amended: str | None = None

    def configure(self, c: Configurator) -> None:
        c.add_listener(self._hear)

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def _hear(self, event: events.Event) -> None:
        turn = self._turn
        match event:
            case events.ReplyFinished():
                text = self._agent.history.messages[-1]["content"]
                turn.replies.append(RecordedReply(self._agent.parts.secrets.mask(text)))
                if len(turn.replies) == 1:  # Not at the start, where it would delay the first word.
                    self._inputs.note_prose(turn.prompt)
            case events.Steered():
                turn.replies[-1].steering.append(event.text)
            case events.ToolRequested():
                self._proposal, self._started, self._amended = event.proposal, False, None
                self._note_call(event)
            case events.Nested(event=events.ToolRequested() as call):
                self._note_call(call)
                if call.name == "run_python":
                    self._inputs.note_code(call.proposal.code or "")
            case events.Nested(event=events.AttemptRecord(outcome="ok") as attempt):
                self._script = attempt.script
            case events.Changed() if event.change.get("module"):
                turn.history = True  # The cells above will now run other code.
            case events.ToolStarted():
                self._started, self._amended = True, event.amended
                if self._proposal.language == "python":
                    self._inputs.note_code(event.amended or self._proposal.code or "")
            case events.ToolFinished():
                turn.replies[-1].calls.append(self._call(event))

    def _note_call(self, call: events.ToolRequested) -> None:
        """What a call that will not run again has looked at."""
        self._inputs.note_function(self._agent.parts.tools.get(call.name))
        if call.name == "inspect":
            self._inputs.note_code(str(call.arguments.get("name", "")))
        elif call.name in ("read", "grep"):
            self._inputs.note_file(str(call.arguments.get("path", "")))
        elif call.name == "run_task":
            self._inputs.note_code(str(call.arguments.get("variables", "")).replace("'", ""))
        elif call.name == "bash":
            self._inputs.note_files(str(call.arguments.get("command", "")))

    def _call(self, event: events.ToolFinished) -> RecordedCall:
        step, proposal = event.step, self._proposal
        call = RecordedCall(step.name, self._as_it_ran(step.arguments), step.status)
        if not self._started:
            call.status = "denied" if step.status == "denied" else "skipped"
            return call
        call.cell, call.script, self._script = proposal.cell_id, self._script, ""
        call.urls = [each.removeprefix(WEB) for each in step.sources if each.startswith(WEB)]
        runs = step.arguments.get("run", True) and proposal.language == "python"
        code = self._amended or proposal.code or ""
        if step.name == "insert_cell" and call.cell:
            self._turn.owns.append(call.cell)
        # Further down the notebook, a cell will run after others that have not run yet.
        if call.cell in self._turn.owns and not step.arguments.get("after"):
            call.source = source_digest(code)
        if step.name in _RUN_CODE and runs:
            call.output = outputs_digest(event.outputs)
            if (call.source or call.is_inline_cell) and step.status == "ok":
                call.binds = bound_digests(code, self._shell)
        return call

    def _as_it_ran(self, arguments: Json) -> Json:
        if self._amended is None:
            return arguments
        if self._proposal.before is not None:
            return {**arguments, "old_string": self._proposal.before, "new_string": self._amended}
        name = next(n for n in ("code", "source", "command", "task") if n in arguments)
        return {**arguments, name: self._amended}

    def finish(self, before: Sequence[Cell], after: Callable[[], Sequence[Cell]]) -> RecordedTurn:
        """Takes the notebook's cells as they were before the turn, and as they are."""
        turn = self._turn
        self._inputs.note_prose(turn.replies[-1].text, loosely=True)
        inputs = self._inputs.inputs
        changed = changed_since(inputs, self._shell) if any(c.output for c in turn.calls) else {}
        written = self._inputs.written_files()
        names = (
            c.arguments["path"]
            for c in turn.calls
            if c.name in ("write", "edit") and c.status == "ok"
        )
        keys = sorted({FILE + os.path.normpath(name) for name in names})
        turn.wrote = {key: current_digest(key, self._shell) or "" for key in keys}
        turn.inputs = {key: inputs[key] for key in sorted(inputs.keys() - written)}
        turn.end_state = {key: changed[key] for key in sorted(changed.keys() - written)}
        above = _above(turn.cell, before)
        if any(call.cell and call.arguments.get("after") for call in turn.calls):
            above |= _above(turn.cell, after())
        turn.history |= any(call.cell in above for call in turn.calls)
        turn.model, turn.recorded = self._agent.transport.name, f"{datetime.now(UTC):%Y-%m-%d}"
        if turn.model.startswith(("local//", "local/~", "local/.")):
            turn.model = f"local/{turn.model.rpartition('/')[2]}"  # No path of this machine.
        return turn


def _above(cell_id: str, cells: Sequence[Cell]) -> set[str]:
    ids = [cell.id for cell in cells]
    return set(ids[: ids.index(cell_id)]) if cell_id in ids else set()

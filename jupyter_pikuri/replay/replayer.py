"""A recorded turn, played through the ordinary loop in the place of both model and tools."""

from __future__ import annotations

import json
import re
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from ..agent import events
from ..agent.configurator import Configurator, Extension
from ..agent.history import Call, new_call_id
from ..agent.model import Check, Delta, ModelInfo, Reply, Request, Usage
from ..agent.outputs import Output
from ..agent.result import TOOL_OUTPUT, WEB, TurnEnded
from ..agent.text import one_line
from ..agent.tool import Denied, Prepared, Proposal, ToolContext, ToolError, ToolResult
from ..notebook.dependents import defined_names
from ..notebook.scratch import drew_since, random_state
from ..notebook.tools import KernelTools
from ..notebook.variables import WORD
from .digests import outputs_digest, same_words
from .inputs import VARIABLE, Verdict, changed_since
from .record import RecordedCall, RecordedTurn

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from ..agent.core import Agent

_SECOND_OPINIONS = 3
_UNSTEADY = re.compile(
    r"\b(rand\w*|default_rng|sample|shuffle|choice|now|today|time|perf_counter|uuid\d)\("
    r"|\b(rng|random)\.\w|%time"
)
_NOT_KEPT = "This call comes from a record, which does not hold its result."


def calls_to_run(turn: RecordedTurn) -> list[RecordedCall]:
    """Inline cells, and the scratch calls that come before the first real cell."""
    chosen: list[RecordedCall] = []
    for call in () if turn.history else turn.calls:
        if call.cell or (call.is_inline_cell and turn.kept):
            break
        if call.output:
            chosen.append(call)
    return chosen


def judge_cell(
    call: RecordedCall,
    outputs: Sequence[Output],
    source: str,
    shell: InteractiveShell,
    varies: bool,
) -> Verdict:
    """A cell cannot be run twice to see whether its results vary, so its source must tell."""
    now, recorded = outputs_digest(outputs), call.output or ""
    binds = {VARIABLE + name: digest for name, digest in call.binds.items()}
    changed = [f"`{key.removeprefix(VARIABLE)}`" for key in changed_since(binds, shell)]
    if now == recorded and not changed:
        return Verdict()
    label = f"the cell `{one_line(source, 50)}`"
    if varies or _UNSTEADY.search(source) or (same_words(now, recorded) and not changed):
        return Verdict(unverified=[f"{label} varies from run to run"])
    what = f"another {', '.join(changed[:3])}" if now == recorded else "other output"
    return Verdict(outdated=[f"{label} now gives {what}"])


def announcement(turn: RecordedTurn, verdict: Verdict, cell_id: str | None) -> events.Replayed:
    origin = f"Replay of {turn.recorded}"
    if turn.history:
        text = (
            f"{origin}, as history: it changed or ran earlier code, so nothing is run or checked."
        )
        return events.Replayed("", "history", text, cell_id)
    if verdict.outdated:
        text = f"{origin}, outdated: {verdict.why_outdated}. Add --fresh to ask again."
        return events.Replayed("", "outdated", text, cell_id)
    if verdict.unverified:
        text = f"{origin}, unverified: {'; '.join(verdict.unverified[:5])}."
        return events.Replayed("", "unverified", text, cell_id)
    return events.Replayed("", "current", f"{origin}, current.", cell_id)


class Replayer(Extension):
    """`stored` are the calls' results, if this user has them. `give_up` ends an outdated turn."""

    def __init__(
        self,
        turn: RecordedTurn,
        verdict: Verdict,
        kernel: KernelTools,
        stored: Sequence[events.ToolFinished],
        may_run: bool,
        give_up: bool,
        cell_id: str | None,
    ) -> None:
        self.name = turn.model
        self._turn, self._verdict, self._kernel = turn, verdict, kernel
        self._give_up, self._cell_id = give_up, cell_id
        self._replies = iter(turn.replies)
        self._unsteady: set[str] = set()
        self._calls: dict[str, RecordedCall] = {}
        self._stored = {id(call): done for call, done in zip(turn.calls, stored, strict=False)}
        runs = calls_to_run(turn)
        if runs and not may_run:
            verdict.unverified.append("its code was not run")
        # From the turn's own end state, a look at the data would rightly see something else.
        self._to_run = [
            c for c in runs if may_run and (c.is_inline_cell or not verdict.at_end_state)
        ]

    def configure(self, c: Configurator) -> None:
        c.add_interceptor(self._prepare)
        c.add_secrets(self._kernel.secrets)
        c.on_close(self._kernel.scratch.clear)

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def info(self, check: Check) -> ModelInfo:
        return ModelInfo(priced=True)

    def stream(self, request: Request, check: Check) -> Generator[Delta | Reply, None, None]:
        reply = next(self._replies)
        if reply is self._turn.replies[-1]:
            self._agent.emit(announcement(self._turn, self._verdict, self._cell_id))
        self._stop_if_outdated()
        calls = {new_call_id(): call for call in reply.calls}
        self._calls |= calls
        for text in reply.steering:
            self._agent.interloper.send(text)
        yield Delta("text", reply.text)
        made = [
            {"id": id_, "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
            for id_, call in calls.items()
        ]
        yield Reply({"content": reply.text, "tool_calls": made}, usage=Usage())

    def _stop_if_outdated(self) -> None:
        if self._give_up and self._verdict.outdated:
            self._agent.emit(announcement(self._turn, self._verdict, self._cell_id))
            raise TurnEnded("failed", "The record is outdated.")

    def _prepare(self, made: Call) -> Prepared:
        self._stop_if_outdated()
        call = self._calls[made.id]
        if not any(call is each for each in self._to_run):
            return Prepared(_recalled(call), lambda context: self._recall(call))
        run = self._run_inline if call.is_inline_cell else self._run_scratch
        return Prepared(Proposal(call.code, lasting=call.is_inline_cell), lambda c: run(call, c))

    def _recall(self, call: RecordedCall) -> ToolResult:
        if call.status == "denied":
            raise Denied("The user denied this call, so it did not run.")
        if stored := self._stored.get(id(call)):
            text = stored.step.result.removeprefix("Error: ")
            return ToolResult(
                text, (), stored.outputs, call.status != "ok", stored.step.sources, True
            )
        if call.status != "ok":
            raise ToolError(f"It failed. {_NOT_KEPT}")
        acted_on = f"It acted on cell {call.cell}. " if call.cell else ""
        sources = [WEB + str(url) for url in call.urls] or [TOOL_OUTPUT]
        return ToolResult(acted_on + _NOT_KEPT, outputs=[], sources=sources)

    def _run_inline(self, call: RecordedCall, context: ToolContext) -> ToolResult:
        state = random_state()
        result = self._kernel.insert_cell(call.code, context)
        if result.is_error and call.status == "ok":
            self._verdict.outdated.append(f"the cell `{one_line(call.code, 50)}` now fails")
        elif not self._verdict.at_end_state:
            varies = drew_since(state) or self._reads_unsteady(call.code)
            found = judge_cell(call, result.outputs or (), call.code, self._kernel.shell, varies)
            self._verdict.add(found)
            if found.unverified:
                self._mark_unsteady(call.code)
        return result

    def _run_scratch(self, call: RecordedCall, context: ToolContext) -> ToolResult:
        result = self._kernel.run_python(call.code, context)
        drew = self._kernel.scratch.drew_random_numbers or _UNSTEADY.search(call.code)
        if drew or self._reads_unsteady(call.code):
            self._mark_unsteady(call.code)
        now, label = outputs_digest(result.outputs or ()), f"`{one_line(call.code, 50)}`"
        if now != call.output and not self._verdict.outdated:
            if not result.is_error and self._varies(call, now, context):
                self._verdict.unverified.append(f"the result of {label} varies from run to run")
            else:
                self._verdict.outdated.append(f"{label} now gives another result")
        return result

    def _reads_unsteady(self, code: str) -> bool:
        return not self._unsteady.isdisjoint(WORD.findall(code))

    def _mark_unsteady(self, code: str) -> None:
        self._unsteady |= defined_names(code, self._kernel.shell.transform_cell)

    def _varies(self, call: RecordedCall, first: str, context: ToolContext) -> bool:
        # Scratch puts the global random state back, so running it again would not show that.
        unsteady = self._kernel.scratch.drew_random_numbers or self._reads_unsteady(call.code)
        if unsteady or same_words(first, call.output or ""):
            return True
        for _ in range(_SECOND_OPINIONS):
            unseen = ToolContext.unseen(context.check)
            if outputs_digest(self._kernel.run_python(call.code, unseen).outputs or ()) != first:
                return True
        return False


def _recalled(call: RecordedCall) -> Proposal:
    if call.script:
        return Proposal(str(call.script), recalled=True)
    if call.name == "bash":
        return Proposal(str(call.arguments.get("command")), "bash", recalled=True)
    if call.name == "write":
        label = str(call.arguments.get("path"))
        return Proposal(str(call.arguments.get("content")), "text", recalled=True, label=label)
    if call.name in ("edit_cell", "edit"):
        old, new = (str(call.arguments.get(name)) for name in ("old_string", "new_string"))
        return Proposal(
            new,
            before=old,
            cell_id=call.cell,
            recalled=True,
            label=str(call.arguments.get("path", "")),
        )
    code = call.code if call.name in ("run_python", "insert_cell") else None
    language = "python" if call.arguments.get("cell_type", "code") == "code" else "markdown"
    return Proposal(code, language, call.is_inline_cell, cell_id=call.cell, recalled=True)

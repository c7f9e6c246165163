"""A turn's tool calls: checked, admitted, run, and always given a result."""

from __future__ import annotations

import inspect
import time
import traceback
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from .events import Notice, ToolFinished, ToolOutput, ToolRequested, ToolStarted
from .history import Call, tagged
from .live_output import LiveOutput
from .model import Json
from .outputs import Output, output_text, stream
from .result import Step, StepStatus, TurnEnded
from .text import as_displayed, clip
from .tool import AnyTool, Denied, Prepared, Proposal, ToolContext, ToolError, ToolResult

if TYPE_CHECKING:
    from .core import Agent

RESULT_LIMITS = (200, 12_000)
"""Lines and bytes."""
LONG_RESULT_LIMITS = (2_000, 40_000)
_NUDGE_AFTER = 3
_NUDGE = "You made this same call three times in a row. Try something else, or answer."


def _is_ours(error: Exception) -> bool:
    """Our own tools' refusals quote no data. Anyone else's may."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).startswith("jupyter_pikuri.")


class _Attempt:
    """One call on its way."""

    def __init__(self, agent: Agent, call: Call) -> None:
        self._agent = agent
        self.call = call
        self._requested: ToolRequested | None = None
        self.started: float | None = None
        self.amended: str | None = None
        self.live = LiveOutput(
            agent.parts.secrets, lambda output: agent.emit(ToolOutput(agent.id, call.id, output))
        )

    def announce(self, proposal: Proposal | None = None) -> ToolRequested:
        """Tell the listeners of the call, once."""
        if not self._requested:
            agent, call, mask = self._agent, self.call, self._agent.parts.secrets.mask_all
            shown = Proposal(**mask(vars(proposal or Proposal())))
            self._requested = ToolRequested(
                agent.id, call.id, call.name, mask(call.arguments), shown
            )
            agent.emit(self._requested)
        return self._requested


class Dispatcher:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.steps: list[Step] = []
        self.last_value: object = None
        """What the last call that ran returned."""

    @property
    def exhausted(self) -> bool:
        return len(self.steps) >= self._agent.step_limit.max_steps

    def skip(self, call: Call, why: str) -> Step:
        return self._record(_Attempt(self._agent, call), "skipped", ToolResult(why, is_error=True))

    def run(self, call: Call) -> Step:
        self._agent.check()
        if self.exhausted:
            return self.skip(call, "Not run: the limit on tool calls is spent.")
        attempt = _Attempt(self._agent, call)
        status: StepStatus
        try:
            result = self._execute(attempt)
            status = "error" if result.is_error else "ok"
        except ToolError as error:
            status = "denied" if isinstance(error, Denied) else "error"
            result = self._failure(
                attempt, str(error), str(error) if _is_ours(error) else "ToolError"
            )
        except (KeyboardInterrupt, TurnEnded) as stop:
            denied = isinstance(stop, TurnEnded) and stop.status == "failed"
            self._record(attempt, "denied" if denied else "cancelled", self._cut_short(attempt))
            raise
        except BaseException as error:  # SystemExit and asyncio's CancelledError too.
            status, kind = "error", type(error).__name__
            result = self._failure(attempt, f"{kind}: {error}", kind)
        return self._record(attempt, status, result)

    def _admit(self, attempt: _Attempt) -> Prepared:
        for intercept in self._agent.parts.interceptors:
            if prepared := intercept(attempt.call):
                attempt.announce(prepared.proposal)
                return prepared
        tool, values = self._resolve(attempt.call)
        proposal = tool.propose(values) if tool.propose else Proposal()
        requested = attempt.announce(proposal)
        for gate in () if proposal.harmless else self._agent.parts.gates:
            amended = gate.admit(tool, requested)
            if proposal.amendable and amended not in (None, requested.proposal.code):
                attempt.amended = amended
        return Prepared(proposal, partial(tool.run, values))

    def _execute(self, attempt: _Attempt) -> ToolResult:
        agent, prepared = self._agent, self._admit(attempt)
        agent.check()
        amended = attempt.amended
        agent.emit(ToolStarted(agent.id, attempt.call.id, agent.parts.secrets.mask_all(amended)))
        attempt.started = time.monotonic()
        value = prepared.run(
            ToolContext(
                attempt.live.show,
                agent.check,
                attempt.live.log,
                attempt.live.flush,
                amended,
                attempt.call.id,
            )
        )
        if inspect.isawaitable(value):
            from .awaiting import run_to_end  # Scripts without async tools are spared asyncio.

            value = run_to_end(value, agent.check)
        self.last_value = value
        return ToolResult.of(value)

    def _resolve(self, call: Call) -> tuple[AnyTool, Json]:
        offered = self._agent.tools
        if call.name not in offered:
            choices = f"The tools are: {', '.join(offered) or 'none'}."
            if call.name in self._agent.parts.tools:
                raise Denied(f"The user's policy does not allow {call.name}. {choices}")
            raise ToolError(f"There is no tool named {call.name!r}. {choices}")
        if call.fault:
            raise ToolError(call.fault)
        tool = offered[call.name]
        try:
            return tool, tool.validate(call.arguments)
        except ValueError as problems:
            raise ToolError(f"Invalid arguments for {call.name}:\n{problems}") from None

    def _failure(self, attempt: _Attempt, text: str, kind: str) -> ToolResult:
        attempt.announce()
        attempt.live.show(stream(text, "stderr"))
        return ToolResult(text, is_error=True, without_values=kind)

    def _cut_short(self, attempt: _Attempt) -> ToolResult:
        if attempt.started is None:
            return ToolResult("Not run: the turn ended first.", outputs=[], is_error=True)
        attempt.live.flush()
        outputs = attempt.live.log.outputs()
        printed = as_displayed("".join(map(output_text, outputs)))
        cut = "Interrupted while running, so it may have had part of its effect."
        text = f"{cut} Output until then:\n{printed}" if printed else cut
        return ToolResult(text, outputs=outputs, is_error=True, without_values=cut)

    def _record(self, attempt: _Attempt, status: StepStatus, result: ToolResult) -> Step:
        agent, call, secrets = self._agent, attempt.call, self._agent.parts.secrets
        seconds = 0.0 if attempt.started is None else time.monotonic() - attempt.started
        secrets.refresh()  # The call may have loaded a key.
        attempt.announce()
        attempt.live.flush()
        outputs: Sequence[Output] | None = result.outputs
        if outputs is None:
            if not attempt.live.log.outputs():
                attempt.live.log.add(stream(secrets.mask(result.text)))
            outputs = attempt.live.log.outputs()
        for function in agent.parts.result_filters if attempt.started is not None else ():
            result = function(agent.parts.tools.get(call.name), result)
        status = "error" if result.is_error and status == "ok" else status
        text = secrets.mask(result.text)
        limits = LONG_RESULT_LIMITS if result.long else RESULT_LIMITS
        text = clip(text, *limits) if text.strip() else "(no output)"
        if result.is_error:
            text = f"Error: {text}"
        if attempt.amended is not None:
            code = clip(secrets.mask(attempt.amended), *RESULT_LIMITS)
            text += f"\n[The user changed the code before allowing it:]\n{code}"
        arguments = secrets.mask_all(call.arguments)
        earlier = [(step.name, step.arguments) for step in self.steps[1 - _NUDGE_AFTER :]]
        repeats = status != "skipped" and earlier == [(call.name, arguments)] * (_NUDGE_AFTER - 1)
        nudge = f"\n\n{tagged('notice', _NUDGE)}" if repeats else ""
        agent.history.add_result(call.id, text + nudge, result.images)
        step = Step(
            call.id,
            call.name,
            arguments,
            status,
            text,
            seconds,
            secrets.mask_all(list(result.sources)),
        )
        self.steps.append(step)
        agent.emit(ToolFinished(agent.id, step, secrets.mask_all(list(outputs))))
        if repeats:
            agent.emit(Notice(agent.id, "The model is repeating itself, and was told so."))
        return step

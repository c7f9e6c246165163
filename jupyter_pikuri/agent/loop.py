"""One turn: ask the model, run its calls, and repeat until it answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .calling import ModelCaller
from .dispatch import Dispatcher
from .events import Steered, TurnFinished, TurnStarted
from .history import Call, tagged
from .model import ModelError
from .result import Halted, TurnEnded, TurnResult, TurnStatus
from .text import count, one_line

if TYPE_CHECKING:
    from .core import Agent

MAX_FAILED_ROUNDS = 6
_WRAP_UP = "No tool calls are left. Answer now from what is done, and say what remains."


class Turn:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._history = agent.history
        self._model = ModelCaller(agent)
        self._tools = Dispatcher(agent)
        self._mask = agent.parts.secrets.mask
        self._result: TurnResult | None = None
        self._history.settle()
        self._start = len(self._history.messages)

    def run(self, prompt: str) -> TurnResult:
        try:
            self._begin(prompt)
            self._loop()
            return self._finish("done", "")
        except TurnEnded as ended:
            result = self._finish(ended.status, ended.reason)
            if isinstance(ended, Halted) and self._agent.parent:
                raise
            return result
        except ModelError as error:
            error = ModelError(error.kind, self._mask(error.message), error.retry_after)
            return self._finish("failed", error.message, error)
        except Exception as error:
            return self._finish("failed", f"{type(error).__name__}: {error}", error)
        except KeyboardInterrupt:
            try:
                self._agent.budget.check_time()  # A host interrupts code that outruns the limit.
            except TurnEnded as ended:
                return self._finish(ended.status, ended.reason)
            self._finish("cancelled", "Stopped by the user.")
            raise

    def _begin(self, prompt: str) -> None:
        agent = self._agent
        agent.last_result, agent.spent = None, {}
        if not agent.parent:
            agent.budget.start()
        agent.parts.secrets.refresh()
        agent.emit(TurnStarted(agent.id, self._mask(prompt), agent.transport.name))
        agent.check()
        self._history.add_user(agent.opening(prompt))

    def _loop(self) -> None:
        failed_rounds = 0
        while True:
            calls = self._model.ask()
            if not calls and not self._agent.interloper.pending:
                return self._model.check_answer(did_work=bool(self._tools.steps))
            failed_rounds = failed_rounds + 1 if self._all_fail(calls) else 0
            if failed_rounds == MAX_FAILED_ROUNDS:
                last = one_line(self._tools.steps[-1].result.rstrip().rpartition("\n")[2], 200)
                cause = f"The model's tool calls failed {failed_rounds} times in a row ({last})."
                raise TurnEnded("failed", f"{cause} Rephrase, or try a more capable model.")
            if calls and self._tools.exhausted:
                self._wrap_up()
            if steering := self._steering():
                self._history.add_user("\n\n".join(steering))

    def _all_fail(self, calls: list[Call]) -> bool:
        steps = [self._tools.run(call) for call in calls]
        return bool(steps) and all(step.status != "ok" for step in steps)

    def _steering(self) -> list[str]:
        self._agent.check()
        texts = self._agent.interloper.drain()
        for text in texts:
            self._agent.emit(Steered(self._agent.id, self._mask(text)))
        return [tagged("steering", self._agent.filtered(text)) for text in texts]

    def _wrap_up(self) -> None:
        self._history.add_user("\n\n".join([*self._steering(), tagged("notice", _WRAP_UP)]))
        self._model.ask(with_tools=False)
        limit = count(self._agent.step_limit.max_steps, "tool call")
        raise TurnEnded("incomplete", f"The limit of {limit} is spent. Raise --max-steps to go on.")

    def _finish(self, status: TurnStatus, why: str, error: Exception | None = None) -> TurnResult:
        with self._agent.cancellable.put_off():
            # An interrupt may come just after the end, which then stands.
            self._result = self._result or self._settle(status, why, error)
            return self._result

    def _settle(self, status: TurnStatus, why: str, error: Exception | None) -> TurnResult:
        agent, history, why = self._agent, self._history, " ".join(self._mask(why).split())
        # A prompt that the provider refused would make it refuse every later request too.
        refused = status == "failed" and not self._model.replies
        kept = not refused and len(history.messages) > self._start
        if kept:
            if isinstance(error, ModelError) and error.kind in ("rejected", "overflow"):
                history.withdraw_last_results()
            for call in history.open_calls():
                self._tools.skip(call, "Not run: the turn ended first.")
            history.settle(self._model.partial_text)
            told = f"Your last turn was cut short: {why} Do not resume it unless asked to."
            history.note = "" if status == "done" else tagged("notice", told)
        else:
            del history.messages[self._start :]
        text = self._mask(self._model.partial_text or self._model.text)
        result = TurnResult(text, status, self._tools.steps, agent.usage, why, error, agent.spent)
        for ending in agent.parts.endings:
            result = ending(result)
        agent.last_result = result
        agent.emit(TurnFinished(agent.id, result, kept))
        return result

"""A check on what enters and leaves the model."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

from ..agent.configurator import Configurator, Extension
from ..agent.model import Check, Delta, Model, ModelInfo, Reply, Request
from ..agent.result import Halted
from ..agent.tool import AnyTool, ToolResult


class Blocked(Exception):
    """Raise it in a guard, with the reason."""


class SecurityGuard:
    """Override any of the three. Each gives the text to use, or raises to block it."""

    def check_input(self, text: str) -> str:
        """A prompt, what is sent along with it, or steering. Blocking it fails the turn."""
        return text

    def check_tool_result(self, name: str, text: str) -> str:
        """Blocking it gives the model an error. The person still sees the result."""
        return text

    def check_output(self, text: str) -> str:
        """A whole reply, none of which shows before. Blocking it fails the turn."""
        return text


NOOP_GUARD = SecurityGuard()


def _checked(check: Callable[..., str], *arguments: str) -> str:
    try:
        text = check(*arguments)
    except Blocked:
        raise
    except Exception as error:  # Its message might quote what it was to block.
        raise Blocked(f"The guard failed with {type(error).__name__}.") from error
    if not isinstance(text, str):
        raise Blocked("The guard gave no text back.")
    return text


def _or_end_turn(what: str, check: Callable[[str], str], text: str) -> str:
    try:
        return _checked(check, text)
    except Blocked as why:
        raise Halted("failed", f"The guard blocked the {what}. {why}") from why


class Guarding(Extension):
    def __init__(self, guard: SecurityGuard) -> None:
        self._guard = guard

    def configure(self, c: Configurator) -> None:
        c.filter_input(lambda text: _or_end_turn("input", self._guard.check_input, text))
        c.filter_results(self._result)

    def _result(self, tool: AnyTool | None, result: ToolResult) -> ToolResult:
        try:
            text = _checked(self._guard.check_tool_result, tool.name if tool else "", result.text)
        except Blocked as why:
            return ToolResult(
                f"The call ran, but the guard blocked its result. {why}", is_error=True
            )
        return replace(result, text=text)

    def around(self, model: Model) -> Model:
        checks_output = type(self._guard).check_output is not SecurityGuard.check_output
        return _CheckedModel(model, self._guard) if checks_output else model


class _CheckedModel:
    def __init__(self, model: Model, guard: SecurityGuard) -> None:
        self._model, self._guard = model, guard
        self.name, self.api_key = model.name, getattr(model, "api_key", None)

    def info(self, check: Check) -> ModelInfo:
        return self._model.info(check)

    def stream(self, request: Request, check: Check) -> Generator[Delta | Reply, None, None]:
        with closing(self._model.stream(request, check)) as items:
            for item in items:
                if isinstance(item, Reply):
                    said = item.message.get("content") or ""
                    yield Delta("text", "")  # If it is blocked, the call still counts as billed.
                    text = said and _or_end_turn("reply", self._guard.check_output, said)
                    yield Delta("text", text)
                    yield replace(item, message={**item.message, "content": text})
                elif item.kind == "progress":
                    yield item

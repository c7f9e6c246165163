"""How a turn, and each call in it, came out."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from importlib import import_module
from typing import Any, Literal

from .model import Json, Usage

TurnStatus = Literal["done", "incomplete", "cancelled", "failed"]
StepStatus = Literal["ok", "error", "denied", "cancelled", "skipped"]
TOOL_OUTPUT, MODEL_KNOWLEDGE, WEB = "tool output", "model knowledge", "web: "


@dataclass(frozen=True)
class Step:
    """One tool call. `result` is the text that the model was given."""

    id: str
    name: str
    arguments: Json
    status: StepStatus
    result: str
    seconds: float = 0.0
    sources: list[str] = field(default_factory=lambda: [TOOL_OUTPUT])
    """What an answer that uses this result rests on."""


@dataclass(frozen=True)
class TurnResult:
    text: str
    status: TurnStatus
    steps: list[Step] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    reason: str = ""
    """Cause and remedy, unless the turn is done."""
    error: Exception | None = field(default=None, repr=False, compare=False)
    usage_by_model: dict[str, Usage] = field(default_factory=dict, repr=False)

    @property
    def sources(self) -> list[str]:
        """`web: URL` and `tool output`, from the calls that succeeded. Else `model knowledge`."""
        used = (source for step in self.steps if step.status == "ok" for source in step.sources)
        return list(dict.fromkeys(used)) or [MODEL_KNOWLEDGE]

    def to_dataframe(self) -> Any:
        """The tool calls as a pandas DataFrame, one to a row."""
        columns = [each.name for each in fields(Step)]
        return import_module("pandas").DataFrame(list(map(vars, self.steps)), columns=columns)

    def __str__(self) -> str:
        return self.text


class TurnEnded(BaseException):
    """Ends the turn from any depth. Not an `Exception`, so that a tool cannot swallow it."""

    def __init__(self, status: TurnStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason


class Halted(TurnEnded):
    """Also ends the turns of the agents that this one works for."""

"""How a turn, and each call in it, came out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .model import Json, Usage

TurnStatus = Literal["done", "incomplete", "cancelled", "failed"]
StepStatus = Literal["ok", "error", "denied", "cancelled", "skipped"]


@dataclass(frozen=True)
class Step:
    """One tool call. `result` is the text that the model was given."""

    id: str
    name: str
    arguments: Json
    status: StepStatus
    result: str
    seconds: float = 0.0


@dataclass(frozen=True)
class TurnResult:
    text: str
    status: TurnStatus
    steps: list[Step] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    reason: str = ""
    """Cause and remedy, unless the turn is done."""
    error: Exception | None = field(default=None, repr=False, compare=False)

    @property
    def sources(self) -> list[str]:
        used_tools = any(step.status == "ok" for step in self.steps)
        return ["tool output" if used_tools else "model knowledge"]

    def __str__(self) -> str:
        return self.text


class TurnEnded(BaseException):
    """Ends the turn from any depth. Not an `Exception`, so that a tool cannot swallow it."""

    def __init__(self, status: TurnStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason

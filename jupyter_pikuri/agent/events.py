"""What happens in a turn, as listeners hear it. Secrets are already masked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .model import Json, Usage
from .outputs import Output
from .result import Step, TurnResult
from .tool import Proposal


@dataclass(frozen=True)
class Event:
    agent_id: str


@dataclass(frozen=True)
class TurnStarted(Event):
    prompt: str
    model: str


@dataclass(frozen=True)
class TextDelta(Event):
    text: str


@dataclass(frozen=True)
class ReasoningDelta(Event):
    text: str


@dataclass(frozen=True)
class Progress(Event):
    """A model is being downloaded or loaded."""

    text: str
    fraction: float | None


@dataclass(frozen=True)
class Retrying(Event):
    """The call failed and will be made again. Its deltas so far are void."""

    text: str
    delay: float


@dataclass(frozen=True)
class ReplyFinished(Event):
    model: str
    usage: Usage
    context_window: int | None


@dataclass(frozen=True)
class ToolRequested(Event):
    call_id: str
    name: str
    arguments: Json
    proposal: Proposal


@dataclass(frozen=True)
class ToolStarted(Event):
    call_id: str
    amended: str | None = None


@dataclass(frozen=True)
class ToolOutput(Event):
    """Live output. It may come from any thread."""

    call_id: str
    output: Output


@dataclass(frozen=True)
class ToolFinished(Event):
    step: Step
    outputs: list[Output]
    """All that the person should see, in place of the live output."""


@dataclass(frozen=True)
class Changed(Event):
    """A call changed something, and this is what undoing it needs. Nothing in it is masked."""

    change: Json


@dataclass(frozen=True)
class Nested(Event):
    """An event of the helper that a call started."""

    call_id: str
    event: Event


@dataclass(frozen=True)
class TasksChanged(Event):
    tasks: list[str]
    """The whole list. Each starts with `[ ]`, `[>]` for the current one, or `[x]`."""


@dataclass(frozen=True)
class AttemptRecord(Event):
    """One script for a task, and how it fared."""

    number: int
    script: str
    outcome: str
    error: str
    usage: Usage
    generation_seconds: float
    run_seconds: float


@dataclass(frozen=True)
class Steered(Event):
    text: str


@dataclass(frozen=True)
class Notice(Event):
    text: str


@dataclass(frozen=True)
class Replayed(Event):
    """The turn comes from a record. A later one of these replaces an earlier."""

    state: Literal["current", "outdated", "unverified", "history"]
    text: str
    cell_id: str | None = None


@dataclass(frozen=True)
class TurnFinished(Event):
    result: TurnResult
    kept: bool
    """False if the turn failed before any reply, and so left the conversation as it was."""


def innermost(event: Event) -> Event:
    return innermost(event.event) if isinstance(event, Nested) else event


Listener = Callable[[Event], None]

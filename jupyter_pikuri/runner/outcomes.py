"""What is to be run, and how it came out. Both can travel to and from another machine."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from ..agent import events
from ..agent.model import Json, Usage
from ..agent.result import TurnResult


class UsageError(Exception):
    pass


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    RECORD = 3
    INTERRUPTED = 130


@dataclass(frozen=True)
class Job:
    name: str
    path: Path
    notebook: str
    record: str | None
    settings: Json = field(default_factory=dict)
    budget: float | None = None
    trust: bool = False
    timeout: float | None = None
    kernel: str | None = None
    gateway: str | None = None


@dataclass
class TurnReport:
    cell_id: str
    events: list[events.Event] = field(default_factory=list)
    result: TurnResult | None = None
    record_id: str = ""

    @property
    def state(self) -> str:
        """`live`, or the state of its replay."""
        states = [event.state for event in self.events if isinstance(event, events.Replayed)]
        return states[-1] if states else "live"


@dataclass
class CellReport:
    label: str
    seconds: float
    problem: str = ""


@dataclass
class Outcome:
    name: str
    exit: Exit = Exit.PASSED
    problem: str = ""
    notebook: str | None = None
    """None if nothing ran."""
    record: str | None = None
    turns: list[TurnReport] = field(default_factory=list)
    cells: list[CellReport] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def usage(self) -> Usage:
        return sum((turn.result.usage for turn in self.turns if turn.result), Usage())


def overall_exit(outcomes: list[Outcome]) -> Exit:
    codes = {outcome.exit for outcome in outcomes}
    order = (Exit.INTERRUPTED, Exit.USAGE, Exit.FAILED, Exit.RECORD)
    return next((code for code in order if code in codes), Exit.PASSED)

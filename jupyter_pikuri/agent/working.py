"""What a conversation must not forget, however much of it is dropped."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .configurator import Configurator, Extension
from .events import Event, Notice, TurnFinished, TurnStarted
from .model import Json

if TYPE_CHECKING:
    from .core import Agent

CONVERSATION_ID = "conversation"
"""In `state`."""
SKILL_NOTE = "Skill "
"""Starts the title of a note that holds a loaded skill."""


@dataclass
class WorkingMemory:
    variables: dict[str, str] = field(default_factory=dict)
    """Summaries, as the model was last told them."""
    tasks: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """Texts by their title, such as loaded skills and recalled facts."""
    state: Json = field(default_factory=dict)
    """Extensions' bookkeeping, which the model does not see. It must be JSON."""

    @property
    def summarised(self) -> int:
        """How many messages the model now sees only a summary of."""
        return int(self.state.get("compaction", {}).get("summarised", 0))

    def warn_once(self, agent: Agent, warnings: Iterable[str]) -> None:
        """Once in a conversation, for each text."""
        for text in warnings:
            if text not in (said := self.state.setdefault("warned", [])):
                said.append(text)
                agent.emit(Notice(agent.id, text))

    def lasting(self) -> Json:
        """A copy of what still holds in another kernel."""
        return copy.deepcopy({"tasks": self.tasks, "notes": self.notes, "state": self.state})


class KeptWithTheTurn(Extension):
    """A turn that leaves no trace in the conversation leaves none in its working memory."""

    def __init__(self, working: WorkingMemory) -> None:
        self._working = working
        self._before: Json = {}

    def configure(self, c: Configurator) -> None:
        c.add_listener(self._hear)

    def _hear(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self._before = self._working.lasting()
        elif isinstance(event, TurnFinished) and not event.kept:
            vars(self._working).update(self._before)

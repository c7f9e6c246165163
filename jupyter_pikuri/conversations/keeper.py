"""Adding a turn to its conversation, and to the store, as it happens."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ..agent import events
from ..agent.configurator import Configurator, Extension
from ..agent.model import Json
from .conversation import Conversation, Turn
from .serial import event_to_json

if TYPE_CHECKING:
    from ..agent.core import Agent

_Delta = events.TextDelta | events.ReasoningDelta


class TurnKeeper(Extension):
    def __init__(self, conversation: Conversation, turn: Turn) -> None:
        """`turn` is the agent's first. Each later one gets its own."""
        self._conversation, self._turn = conversation, turn
        self._deltas: list[_Delta] = []
        self._unsaved: list[Json] = []
        self._start = 0

    def configure(self, c: Configurator) -> None:
        c.add_listener(self._hear)

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def _hear(self, event: events.Event) -> None:
        if isinstance(events.innermost(event), events.ToolOutput | events.Progress):
            return  # The call's result holds its outputs.
        if self._deltas and isinstance(event, type(self._deltas[0])):
            return self._deltas.append(event)
        with self._agent.cancellable.put_off():
            self._note(event)

    def _note(self, event: events.Event) -> None:
        if self._deltas:
            self._keep(replace(self._deltas[0], text="".join(d.text for d in self._deltas)))
            self._deltas = []
        if isinstance(event, _Delta):
            return self._deltas.append(event)
        messages = self._conversation.history.messages
        if isinstance(event, events.TurnStarted):
            self._start, self._turn = len(messages), Turn() if self._turn.events else self._turn
            self._conversation.turns.append(self._turn)
        elif isinstance(event, events.ReplyFinished | events.ToolFinished | events.TurnFinished):
            if isinstance(event, events.TurnFinished):
                self._drop_withdrawn(messages[self._start :])
            new = messages[self._start + len(self._turn.messages) :]
            self._turn.messages += new
            self._unsaved += [{"message": message} for message in new]
        self._keep(event)
        if not isinstance(event, events.ToolRequested):  # The next event comes at once.
            self._save()
        if isinstance(event, events.TurnFinished) and event.kept:
            self._conversation.keep_working(self._agent.parts.secrets.mask_all)

    def _drop_withdrawn(self, messages: list[Json]) -> None:
        pairs = enumerate(zip(self._turn.messages, messages, strict=False))
        if (first := next((at for at, (old, new) in pairs if old is not new), None)) is not None:
            del self._turn.messages[first:]
            self._unsaved.append({"messages_kept": first})

    def _keep(self, event: events.Event) -> None:
        self._turn.events.append(event)
        self._unsaved.append(event_to_json(event))

    def _save(self) -> None:
        entries, self._unsaved = self._unsaved, []
        if self._conversation.address:
            self._conversation.save(self._turn, list(map(self._masked, entries)))

    def _masked(self, entry: Json) -> Json:
        masked = self._agent.parts.secrets.mask_all(entry)
        # Undo must never write a mask into a cell. Only this kernel can undo such a change.
        return {"facts": {"undo_lost": True}} if "change" in entry and masked != entry else masked

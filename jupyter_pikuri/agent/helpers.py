"""Agents that work within one call of another."""

from __future__ import annotations

from .approval import Approvals
from .configurator import Configurator, Extension
from .core import Agent
from .events import Event, Nested, ReasoningDelta, TextDelta
from .outputs import stream
from .tool import ToolContext


class Helping(Extension):
    """Puts a helper under its parent's approvals, and its calls on its parent's card."""

    def __init__(self, parent: Agent, context: ToolContext) -> None:
        self._parent, self._context = parent, context

    def configure(self, c: Configurator) -> None:
        for gate in self._parent.parts.gates:
            if isinstance(gate, Approvals):
                c.add_extension(gate.for_helper())
        c.add_listener(self._pass_on)

    def _pass_on(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._context.show(stream(event.text))
        elif not isinstance(event, ReasoningDelta):
            self._parent.emit(Nested(self._parent.id, self._context.call_id, event))

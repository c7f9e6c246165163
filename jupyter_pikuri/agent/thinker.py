"""One question to a model, outside any conversation."""

from __future__ import annotations

from .controls import Cancellable
from .core import Agent
from .model import Model, ModelError, Usage
from .result import Halted


class Thinker:
    def __init__(
        self, transport: Model, cancellable: Cancellable | None = None, parent: Agent | None = None
    ) -> None:
        """With a `parent`, its calls count toward that agent's turn, and stop with it."""
        if not callable(getattr(transport, "stream", None)):
            raise TypeError(
                f'A Thinker needs a transport like Transport("MODEL"), not {transport!r}.'
            )
        self.transport = transport
        self.usage = Usage()
        self._cancellable = parent.cancellable if parent else cancellable or Cancellable()
        self._parent = parent

    def __call__(self, prompt: str) -> str:
        """Raises `ModelError` if the call fails, and `TurnEnded` if it is cancelled."""
        self._cancellable.check()
        with Agent(
            self.transport, id="thinker", cancellable=self._cancellable, parent=self._parent
        ) as agent:
            try:
                result = agent.run_loop(prompt)
            finally:
                self.usage += agent.usage
        if result.status == "cancelled":
            raise Halted(result.status, result.reason)
        if result.status == "failed":
            raise result.error or ModelError("rejected", result.reason)
        return result.text

"""Signals that the host sends into a turn, and the limits on it."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from .model import dollars
from .result import Halted

POLL_SECONDS = 0.02
"""The longest that any wait goes without looking for a cancellation."""


class Cancellable:
    """A stop request, from any thread. An agent never resets it: that is for its host."""

    def __init__(self) -> None:
        self._event = threading.Event()

    @property
    def cancelled(self) -> bool:
        return self._event.is_set()

    def cancel(self) -> None:
        self._event.set()

    def reset(self) -> None:
        self._event.clear()

    def check(self) -> None:
        """End the turn if it was cancelled. Long-running tools should call this often."""
        if self.cancelled:
            raise Halted("cancelled", "Stopped by the user.")

    def put_off(self) -> AbstractContextManager[object]:
        """For bookkeeping, which a host's interrupt must not tear in two."""
        return nullcontext()


class StepLimit:
    """How many tool calls one turn may make."""

    def __init__(self, max_steps: int = 50) -> None:
        if max_steps < 0:
            raise ValueError(f"max_steps must be 0 or more, not {max_steps}.")
        self.max_steps = max_steps


class Interloper:
    """Text for a running turn, from any thread. The model gets it after the current batch."""

    def __init__(self) -> None:
        self._queue: deque[str] = deque()

    def send(self, text: str) -> None:
        if text.strip():
            self._queue.append(text)

    @property
    def pending(self) -> list[str]:
        return list(self._queue.copy())

    def drain(self) -> list[str]:
        return [self._queue.popleft() for _ in range(len(self._queue))]


class Budget:
    """Caps on one turn's dollars and seconds.

    With `may_exceed`, the cost cap is a checkpoint: it is asked, with the amount spent, whether to
    spend as much again. Without, the cap is firm, and a model with no known price is refused.
    `ceiling` is a second cap, which never asks and holds wherever the price is known.
    """

    def __init__(
        self,
        max_cost: float | None = None,
        timeout: float | None = None,
        may_exceed: Callable[[float], bool] | None = None,
        ceiling: float | None = None,
    ) -> None:
        self._ceiling = ceiling or math.inf
        self.max_cost = max_cost
        self.timeout = timeout
        self._may_exceed = may_exceed
        self.start()

    def start(self) -> None:
        self._allowance = math.inf if self.max_cost is None else self.max_cost
        self._deadline = math.inf if self.timeout is None else time.monotonic() + self.timeout

    @property
    def needs_price(self) -> bool:
        return self.max_cost is not None and self._may_exceed is None

    def check_time(self) -> None:
        if time.monotonic() >= self._deadline:
            reason = f"The time limit of {self.timeout:g} s is spent. Raise --timeout to go on."
            raise Halted("incomplete", reason)

    def check_cost(self, spent: float | None) -> None:
        if spent is None and self.needs_price:
            reason = "The last call's cost is unknown, so --max-cost cannot be kept. Drop it."
            raise Halted("incomplete", reason)
        if spent is None or spent < (cap := min(self._allowance, self._ceiling)):
            return
        if spent < self._ceiling and self._may_exceed and self.max_cost and self._may_exceed(spent):
            self._allowance = spent + self.max_cost
            return
        raise Halted(
            "incomplete",
            f"Spent {dollars(spent)} against a cap of {dollars(cap)}. Raise --max-cost to go on.",
        )

"""What the loop needs from a language model."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Json = dict[str, Any]
Message = Json
"""An OpenAI chat message. Replies keep the provider's opaque fields, plus `ORIGIN`."""

ORIGIN = "pikuri_model"
"""The key that names a reply's model: its signatures mean nothing to any other."""

Finish = Literal["stop", "length", "refused"]
ErrorKind = Literal["auth", "busy", "dropped", "unreachable", "overflow", "rejected", "setup"]


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = 0.0
    """US dollars, or None if any call had no known price."""
    calls: int = 0
    broken_calls: int = 0
    """Replies that were stopped or broke off. Providers bill them, but do not say how much."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.calls + other.calls,
            self.broken_calls + other.broken_calls,
        )

    def __str__(self) -> str:
        cached = f" ({self.cached_tokens:,} cached)" if self.cached_tokens else ""
        tokens = f"{self.input_tokens:,} tokens in{cached}, {self.output_tokens:,} out"
        if self.calls and not self.input_tokens + self.output_tokens:
            tokens = "tokens not reported"
        return f"{tokens} · cost {self.cost_text}"

    @property
    def cost_text(self) -> str:
        if self.broken_calls:
            return f"at least {dollars(self.cost)}" if self.cost else "unknown"
        return dollars(self.cost)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return "under $0.0001"
    return f"${amount:.2f}" if amount >= 1 or amount == round(amount, 2) else f"${amount:.4f}"


@dataclass(frozen=True)
class ModelInfo:
    priced: bool = False
    vision: bool = False
    context_window: int | None = None
    needs_download: bool = False


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    tools: list[Json]
    stream: bool = True


@dataclass(frozen=True)
class Delta:
    """A piece of a reply, or a word on what delays it."""

    kind: Literal["text", "reasoning", "progress"]
    text: str
    fraction: float | None = None


@dataclass(frozen=True)
class Reply:
    message: Message
    finish: Finish = "stop"
    usage: Usage = Usage(cost=None, calls=1)
    context_window: int | None = None


class ModelError(Exception):
    """A failed model call. The message names the cause and the remedy."""

    def __init__(self, kind: ErrorKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(kind, message, retry_after)
        self.kind = kind
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.message


Check = Callable[[], None]
"""Raises when a wait should be given up."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def info(self, check: Check) -> ModelInfo: ...

    def stream(self, request: Request, check: Check) -> Generator[Delta | Reply, None, None]:
        """Yield deltas and then one reply, calling `check` often. Closing it ends the request."""

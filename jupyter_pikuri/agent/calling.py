"""A turn's calls to the model: streaming, retries and what they cost."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from .controls import POLL_SECONDS
from .events import Progress, ReasoningDelta, ReplyFinished, Retrying, TextDelta
from .history import Call
from .model import Finish, ModelError, Reply, Request, Usage
from .result import TurnEnded
from .secrets import StreamMask

if TYPE_CHECKING:
    from .core import Agent

RETRIES = {"busy": 4, "dropped": 4, "unreachable": 1}
FIRST_DELAY_SECONDS = 0.5
LONGEST_DELAY_SECONDS = 120
_BROKEN = Usage(broken_calls=1)
_jitter = random.Random()  # The global generator is the user's, and may be seeded.


class ModelCaller:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._pieces: list[str] = []
        self._finish: Finish = "stop"
        self.replies = 0
        self.text = ""
        """The last whole reply's text."""

    @property
    def partial_text(self) -> str:
        """The text of a reply that did not finish."""
        return "".join(self._pieces)

    def ask(self, with_tools: bool = True) -> list[Call]:
        """Get the next reply into the history."""
        agent, name = self._agent, self._agent.transport.name
        agent.check()
        first_call = not self.replies
        if first_call and agent.budget.needs_price and not agent.transport.info(agent.check).priced:
            cause = f"The price of {name} is unknown, so --max-cost cannot be kept."
            raise TurnEnded("failed", f"{cause} Use --max-steps or --timeout instead.")

        def call() -> Reply:
            agent.check_cost()
            return self._with_retries(agent.request(with_tools))

        wrapped: Callable[[], Reply] = call
        for wrapper in agent.parts.call_wrappers:
            wrapped = partial(wrapper, wrapped)
        reply = wrapped()
        self.replies += 1
        self.text, self._finish = reply.message.get("content") or "", reply.finish
        calls = agent.history.add_reply(reply, name)
        self._pieces = []
        agent.emit(ReplyFinished(agent.id, name, reply.usage, reply.context_window))
        return calls

    def check_answer(self, did_work: bool) -> None:
        """End the turn as not done if its last reply is no whole answer."""
        if self._finish == "length":
            cause = "The answer was cut off at the model's token limit."
            raise TurnEnded("incomplete", f"{cause} Ask it to go on, or ask for less.")
        if self._finish == "refused":
            raise TurnEnded("failed", "The provider withheld the answer. Rephrase the prompt.")
        if not self.text.strip() and not did_work:
            raise TurnEnded("failed", "The model gave an empty reply. Ask again, or try another.")

    def _with_retries(self, request: Request) -> Reply:
        agent, retries = self._agent, 0
        while True:
            try:
                return self._stream(request)
            except ModelError as error:
                allowed = RETRIES.get(error.kind, 0)
                backoff = FIRST_DELAY_SECONDS * 2**retries * _jitter.uniform(1, 1.25)
                delay = backoff if error.retry_after is None else error.retry_after
                if retries >= allowed or delay > LONGEST_DELAY_SECONDS:
                    raise
                retries += 1
                self._pieces = []
                cause = agent.parts.secrets.mask(error.message).partition("\n")[0]
                text = f"{cause} Retry {retries} of {allowed} in {delay:.1f} s."
                agent.emit(Retrying(agent.id, text, delay))
            resume = time.monotonic() + delay
            while time.monotonic() < resume:
                time.sleep(POLL_SECONDS)
                agent.check()

    def _stream(self, request: Request) -> Reply:
        agent = self._agent
        kind, mask = "text", StreamMask(agent.parts.secrets)
        usage = Usage()
        try:
            with closing(agent.transport.stream(request, agent.check)) as items:
                for item in items:
                    if isinstance(item, Reply):
                        usage = item.usage
                        self._show(kind, mask.flush())
                        return item
                    agent.check()
                    if item.kind == "progress":
                        agent.emit(Progress(agent.id, item.text, item.fraction))
                        continue
                    usage = _BROKEN  # Until its end comes.
                    if item.kind != kind:
                        self._show(kind, mask.flush())
                        kind = item.kind
                    if kind == "text":
                        self._pieces.append(item.text)
                    self._show(kind, mask.feed(item.text))
        finally:
            if usage != Usage():
                agent.charge(agent.transport.name, usage)
        raise ModelError("dropped", f"The reply from {agent.transport.name} broke off.")

    def _show(self, kind: str, text: str) -> None:
        if text:
            event = TextDelta if kind == "text" else ReasoningDelta
            self._agent.emit(event(self._agent.id, text))

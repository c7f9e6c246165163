"""A scripted model, for testing tools, extensions and notebooks without a provider."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field

from .agent.history import new_call_id
from .agent.model import (
    Check,
    Delta,
    Finish,
    Json,
    Message,
    ModelError,
    ModelInfo,
    Reply,
    Request,
    Usage,
)


@dataclass(frozen=True)
class Scripted:
    """One reply. A list of texts is streamed piece by piece."""

    text: str | list[str] = ""
    calls: list[tuple[str, Json | str]] = field(default_factory=list)
    """Names and arguments. Arguments given as a string are sent as they are."""
    reasoning: str = ""
    finish: Finish = "stop"
    error: BaseException | None = None
    """Raised after the text, in place of the end of the reply."""


def call(name: str, /, **arguments: object) -> Scripted:
    return Scripted(calls=[(name, arguments)])


Line = Scripted | str | BaseException


class ScriptedModel:
    """Gives `script`'s replies in order, or those of a function of the request.

    `requests` keeps what it was sent. `cost` is the dollars for each call; None is unpriced.
    """

    name = "scripted"

    def __init__(
        self, script: Iterable[Line] | Callable[[Request], Line], cost: float | None = None
    ) -> None:
        self._script = script if callable(script) else iter(script)
        self._cost = cost
        self.requests: list[Request] = []

    def install(self) -> ScriptedModel:
        """Answer every later `%%agent` cell of the current IPython shell."""
        from IPython.core.getipython import get_ipython

        from .ipython.magics import load

        if not (shell := get_ipython()):
            raise RuntimeError("There is no IPython shell here. Use Agent(transport=model).")
        load(shell).session.transport = self
        return self

    def info(self, check: Check) -> ModelInfo:
        return ModelInfo(priced=self._cost is not None, vision=True)

    def stream(self, request: Request, check: Check) -> Generator[Delta | Reply, None, None]:
        self.requests.append(request)
        spent = ModelError("rejected", "The script has no reply left.")
        line = self._script(request) if callable(self._script) else next(self._script, spent)
        if isinstance(line, BaseException):
            raise line
        reply = Scripted(line) if isinstance(line, str) else line
        pieces = [reply.text] if isinstance(reply.text, str) else reply.text
        if reply.reasoning:
            yield Delta("reasoning", reply.reasoning)
        yield from (Delta("text", piece) for piece in pieces)
        if reply.error:
            raise reply.error
        message: Message = {"role": "assistant", "content": "".join(pieces), "tool_calls": []}
        for name, arguments in reply.calls:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            function = {"name": name, "arguments": text}
            message["tool_calls"].append({"id": new_call_id(), "function": function})
        tokens = (len(json.dumps(request.messages)) // 4, len(json.dumps(message)) // 4)
        yield Reply(message, reply.finish, Usage(*tokens, cost=self._cost, calls=1))

"""The one policy that decides which calls run."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Literal

from .configurator import Configurator, Extension, Gate
from .events import Event, ToolRequested, TurnStarted
from .model import dollars
from .result import Halted
from .tool import AnyTool, Denied

if TYPE_CHECKING:
    from .core import Agent

Policy = Literal["ask", "all", "read-only"]
UNASKED = "needs no approval"
"""The grant of a tool that `read-only` withholds, but that changes nothing by itself."""
POLICIES: tuple[Policy, ...] = ("ask", "all", "read-only")


@dataclass(frozen=True)
class Question:
    text: str
    options: dict[str, str]
    """Labels, by what a person types to pick them."""
    call_id: str | None = None
    words_option: str | None = None
    """The option that free text goes with, if free text is welcome."""
    code: str | None = None
    """Code to show with it, if no call's card does."""


@dataclass(frozen=True)
class Answer:
    option: str
    words: str = ""
    code: str | None = None
    """The call's code, if the person amended it."""


Ask = Callable[[Question], Answer | None]
"""Gives None if nobody is there to answer."""

_OPTIONS = {"y": "Allow", "t": "Allow for this turn", "k": "Allow for this kernel", "n": "Deny"}


class Approvals(Extension, Gate):
    def __init__(
        self,
        policy: Policy = "ask",
        ask: Ask = lambda question: None,
        kernel_grants: set[str] | None = None,
    ) -> None:
        if policy not in POLICIES:
            raise ValueError(f"The policy must be one of {', '.join(POLICIES)}, not {policy!r}.")
        self.policy = policy
        self._ask = ask
        self._kernel_grants = set() if kernel_grants is None else kernel_grants
        self._turn_grants: set[str] = set()
        self.allowed_tools: Sequence[str] = ()
        """Names, which may hold `*`, of tools that never ask."""

    def configure(self, c: Configurator) -> None:
        c.add_gate(self)
        c.add_listener(self._forget_turn)

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def for_helper(self) -> Approvals:
        return copy.copy(self)  # Shallow, so that grants are shared both ways.

    def _forget_turn(self, event: Event) -> None:
        if isinstance(event, TurnStarted) and not self._agent.parent:
            self._turn_grants.clear()

    def _is_free(self, tool: AnyTool) -> bool:
        """A look outward is free only for an agent that has nothing private to take along."""
        if not tool.read_only or "outbound" not in tool.can:
            return tool.read_only
        gates = [gate for gate in self._agent.parts.gates if gate is not self]
        held = (t for t in self._agent.parts.tools.values() if all(g.offers(t) for g in gates))
        return not any("private" in each.can for each in held)

    def offers(self, tool: AnyTool) -> bool:
        return self.policy != "read-only" or self._is_free(tool)

    def asks_for(self, tool: AnyTool, kind: str | None = None) -> bool:
        granted = (kind or tool.grant) in {UNASKED, *self._turn_grants, *self._kernel_grants}
        if kind in (None, tool.grant):
            granted = granted or any(fnmatchcase(tool.name, each) for each in self.allowed_tools)
        return not (self.policy == "all" or granted or self._is_free(tool))

    def admit(self, tool: AnyTool, call: ToolRequested) -> str | None:
        kind = call.proposal.grant or tool.grant
        if not self.asks_for(tool, kind):
            return None
        text = call.proposal.question
        answer = self._ask(Question(text, _OPTIONS, call.call_id, words_option="n"))
        if answer is None:
            cause = f"{tool.name} needs approval, and nobody is here to ask."
            raise Halted("failed", f"{cause} Pass --approve all, or set PIKURI_APPROVE=all.")
        if answer.option == "t":
            self._turn_grants.add(kind)
        elif answer.option == "k":
            self._kernel_grants.add(kind)
        elif answer.option != "y":
            words = f" They said: {answer.words}" if answer.words.strip() else ""
            raise Denied(f"The user denied this call, so it did not run.{words}")
        return answer.code

    def may_spend_more(self, spent: float) -> bool:
        text = f"This turn has cost {dollars(spent)} so far. Go on?"
        answer = self._ask(Question(text, {"y": "Go on", "n": "End the turn"}))
        return answer is not None and answer.option == "y"

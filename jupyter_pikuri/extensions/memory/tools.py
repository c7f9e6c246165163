"""`memory_read` and `memory_write`, recalling facts at each prompt, and noting each turn."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from ...agent.configurator import Configurator, Extension
from ...agent.history import tagged
from ...agent.model import Check, Json, ModelError
from ...agent.result import TurnResult
from ...agent.thinker import Thinker
from ...agent.tool import Capability, Proposal, Tool, ToolContext, ToolError, ToolResult
from ...agent.working import CONVERSATION_ID, WorkingMemory
from ...database import StoreError
from .enhancer import MessageEnhancer
from .index import Entry, Index, Scope
from .stores import SHAREABLE, EpisodicMemory, SemanticMemory
from .summarizer import ConversationSummarizer

if TYPE_CHECKING:
    from ...agent.core import Agent

FACT_NOTE = "Fact "
_MOST_RECALLED = 5
_UNTRUSTED: list[Capability] = ["untrusted"]
_PRIVATE_TOO: list[Capability] = ["private", "untrusted"]
Embedder = Callable[[Sequence[str], Check], Sequence[Sequence[float]]]


@dataclass(frozen=True)
class Rememberer:
    """Whose memory it is."""

    agent_type: str = "notebook"
    holds_private: bool = True
    """If not, it recalls only its own type's conversations and shareable facts."""
    recalls: bool = True
    owner: str = ""
    notebook: str = ""
    slot: str = ""


class Memory(Extension):
    def __init__(
        self,
        who: Rememberer,
        working: WorkingMemory,
        facts: Sequence[SemanticMemory],
        episodes: EpisodicMemory | None,
        enhancer: MessageEnhancer | None = None,
        summarizer: ConversationSummarizer | None = None,
        embedder: Embedder | None = None,
    ) -> None:
        """New facts go to the first of `facts`."""
        self._who, self._working, self._facts, self._episodes = who, working, facts, episodes
        self._enhancer, self._summarizer, self._embedder = enhancer, summarizer, embedder
        self._problems: list[str] = []
        self._prompt = ""
        self._id: str = working.state.setdefault(CONVERSATION_ID, uuid.uuid4().hex[:12])
        self._fact_scope = Scope(None if who.holds_private else SHAREABLE)
        self._sources: list[tuple[Index, Scope]] = [(each, self._fact_scope) for each in facts]
        if episodes:
            self._sources.append(
                (episodes, Scope(None if who.holds_private else who.agent_type, self._id))
            )

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._problems.append(
                f"Memory is unavailable, so the agent goes on without it. {error}"
            )

    def configure(self, c: Configurator) -> None:
        if self._facts:
            c.add_tool(Tool(self.memory_write, grant="memory", propose=self._propose, can=()))
        for index, scope in self._sources if self._who.recalls else ():
            with self._carrying_on():
                if index.entries(scope, 1):
                    can = _PRIVATE_TOO if self._who.holds_private else _UNTRUSTED
                    c.add_tool(Tool(self.memory_read, read_only=True, can=can))
                    break
        c.add_context(self._recall)
        c.filter_ending(self._note_turn)

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def _recall(self, prompt: str) -> str:
        """By keywords alone, so that the first word waits for no model."""
        self._prompt, notes, found = prompt, self._working.notes, []
        with self._carrying_on():
            stocked = [
                f for f in self._facts if self._who.recalls and f.entries(self._fact_scope, 1)
            ]
            if stocked and self._enhancer:
                think = Thinker(self._agent.transport, parent=self._agent)
                prompt = self._enhancer.query(prompt, self._agent.request().messages, think)
            found = [fact for each in stocked for fact in each.touched_by(prompt, self._fact_scope)]
        self._working.warn_once(self._agent, self._problems)
        nearest: dict[str, str] = {}
        for fact in found:  # Of one key, the project's own comes first.
            nearest.setdefault(FACT_NOTE + fact.key, fact.text)
        best = list(nearest.items())[:_MOST_RECALLED]
        new = {title: text for title, text in best if notes.get(title) != text}
        notes.update(new)
        return (
            tagged("memory", "\n".join(["Facts that the user keeps:", *new.values()]))
            if new
            else ""
        )

    def _note_turn(self, result: TurnResult) -> TurnResult:
        if self._episodes and result.status == "done":
            who, prompt = self._who, self._agent.parts.secrets.mask(self._prompt)
            with self._carrying_on():
                self._episodes.add(
                    self._id, prompt, result.text, who.owner, who.notebook, who.agent_type, who.slot
                )
                if self._summarizer:
                    self._summarizer.submit_idle(self._episodes)
            self._working.warn_once(self._agent, self._problems)
        return result

    def end_conversation(self) -> None:
        if self._summarizer and self._episodes:
            self._summarizer.submit(self._episodes, self._id)
            self._summarizer.drain()

    def memory_read(self, query: str, context: ToolContext) -> ToolResult:
        """Search saved facts and earlier conversations."""
        lines: list[str] = []
        for index, scope in self._sources:
            with self._carrying_on():
                describe = (
                    _episode if index is self._episodes else lambda fact: f"Fact: {fact.text}"
                )
                lines += map(describe, self._search(index, scope, query, context.check))
        self._working.warn_once(self._agent, self._problems)
        nothing = "Memory is unavailable." if self._problems else "Nothing was found."
        return ToolResult("\n\n".join(lines) or nothing, long=True)

    def _search(self, index: Index, scope: Scope, query: str, check: Check) -> list[Entry]:
        if embedder := self._embedder:
            try:
                return index.search(query, scope, partial(_embed, embedder, check), repr(embedder))
            except ModelError as error:
                self._embedder = None
                self._working.warn_once(
                    self._agent, [f"Memory is searched by keywords alone. {error}"]
                )
        return index.search(query, scope)

    def _propose(self, arguments: Json) -> Proposal:
        key = " ".join(arguments["key"].split())
        try:
            before = old.text if (old := self._facts[0].fact(key)) else None
        except StoreError as error:
            raise ToolError(f"Memory is unavailable. {error}") from None
        text = f"{key}: {arguments['value']}"
        return Proposal(text, "text", before=before, question="Remember this for the project?")

    def memory_write(self, key: str, value: str) -> ToolResult:
        """Save a lasting fact about the project, such as what a column means."""
        mask = self._agent.parts.secrets.mask
        try:
            self._facts[0].remember(mask(key), mask(value))
        except (ValueError, StoreError) as error:
            raise ToolError(str(error)) from None
        return ToolResult("Saved.", outputs=[], sources=[])


def _embed(embedder: Embedder, check: Check, texts: Sequence[str]) -> Sequence[Sequence[float]]:
    return embedder(texts, check)


def _episode(entry: Entry) -> str:
    when = f"{datetime.fromtimestamp(entry.created):%Y-%m-%d}"
    return f"[{', '.join(filter(None, [entry.origin, when]))}]\n{entry.text}"


def recalled_facts(working: WorkingMemory) -> dict[str, str]:
    """Texts by key."""
    notes = working.notes.items()
    return {
        title.removeprefix(FACT_NOTE): text for title, text in notes if title.startswith(FACT_NOTE)
    }

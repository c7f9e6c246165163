"""The parts of an agent that outlast its one turn, and end with the kernel."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..agent.model import Model, Usage
from ..extensions.mcp.servers import McpServers
from ..extensions.memory.stores import EpisodicMemory, SemanticMemory, memory_folder
from ..extensions.memory.summarizer import ConversationSummarizer
from ..sandbox.pool import SandboxPool
from ..settings import Settings


class Memories(NamedTuple):
    facts: SemanticMemory
    facts_everywhere: SemanticMemory
    episodes: EpisodicMemory


class Resources:
    def __init__(self) -> None:
        self.servers = McpServers()
        self.pool = SandboxPool()
        self._memories: dict[Path, Memories] = {}
        self._summarizers: dict[str, ConversationSummarizer] = {}

    def memories(self, folder: Path) -> Memories:
        if (own := memory_folder(folder)) not in self._memories:
            facts = (SemanticMemory(each / "facts.sqlite") for each in (own, memory_folder(None)))
            self._memories[own] = Memories(
                next(facts), next(facts), EpisodicMemory(own / "episodes.sqlite")
            )
        return self._memories[own]

    def summarizer(self, settings: Settings, model: Model) -> ConversationSummarizer | None:
        """Earlier answers may quote values, which `privacy` must keep from the model."""
        if not (settings.memory and settings.summarize) or settings.privacy == "schema":
            return None
        return self._summarizers.setdefault(model.name, ConversationSummarizer(model))

    @property
    def spent_on_summaries(self) -> dict[str, Usage]:
        return {model: each.usage for model, each in self._summarizers.items() if each.usage.calls}

    def close(self) -> None:
        self.servers.close()
        self.pool.close()
        for summarizer in self._summarizers.values():
            summarizer.drain()

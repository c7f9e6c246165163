"""The parts of an agent that outlast its one turn, and end with the kernel."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .. import paths
from ..agent.model import Model, Usage
from ..extensions.mcp.servers import McpServers
from ..extensions.memory.stores import EpisodicMemory, SemanticMemory, memory_folder
from ..extensions.memory.summarizer import ConversationSummarizer
from ..sandbox.pool import SandboxPool
from ..settings import Settings


class Memories(NamedTuple):
    fact_stores: list[SemanticMemory]
    """The project's, those of folders in it that once were a root, and the user's own."""
    episodes: EpisodicMemory

    @property
    def facts(self) -> SemanticMemory:
        return self.fact_stores[0]

    @property
    def facts_everywhere(self) -> SemanticMemory:
        return self.fact_stores[-1]


class Resources:
    def __init__(self) -> None:
        self.servers = McpServers()
        self.pool = SandboxPool()
        self._memories: dict[tuple[Path, ...], Memories] = {}
        self._summarizers: dict[str, ConversationSummarizer] = {}

    def memories(self, folder: Path) -> Memories:
        if (chain := tuple(paths.project_folders(folder))) not in self._memories:
            root, *inner = (memory_folder(each) for each in reversed(chain))
            stores = [
                SemanticMemory(each / "facts.sqlite")
                for each in (root, *inner, memory_folder(None))
            ]
            self._memories[chain] = Memories(stores, EpisodicMemory(root / "episodes.sqlite"))
        return self._memories[chain]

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

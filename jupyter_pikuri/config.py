"""Who an agent is, and where it works."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from .agent.manifests import AgentType
from .extensions.agent_types import BUNDLED
from .settings import Settings


@dataclass(frozen=True)
class AgentConfig:
    name: str = ""
    """What the agent calls itself."""
    personality: str = ""
    """Joins its system prompt."""
    agent_id: str = ""
    """Names it in events and traces, and its conversation in a store."""
    type: str | AgentType = "notebook"
    folder: Path = field(default_factory=Path.cwd)
    """The root of its workspace."""
    settings: Settings = field(default_factory=Settings)

    @property
    def kind(self) -> AgentType:
        if isinstance(self.type, AgentType):
            return self.type
        return find_type(self.type, self.settings.types)

    @property
    def id(self) -> str:
        prefix = self.kind.id_prefix
        return prefix + (
            self.agent_id.removeprefix(prefix) or (uuid.uuid4().hex[:8] if prefix else "agent")
        )

    @property
    def introduction(self) -> str:
        name = f"Your name is {self.name}." if self.name else ""
        return f"{name} {self.personality}".strip()

    @property
    def limits(self) -> Settings:
        """The settings, tightened by the type. Its cap on cost holds beside theirs."""
        kind, tighter = self.kind, {}
        for name in ("max_steps", "timeout"):
            if given := [v for v in (getattr(kind, name), getattr(self.settings, name)) if v]:
                tighter[name] = min(given)
        return replace(self.settings, **tighter)


def known_types(own: Iterable[AgentType]) -> dict[str, AgentType]:
    return {kind.name: kind for kind in (*BUNDLED, *own)}


def find_type(name: str, own: Iterable[AgentType]) -> AgentType:
    if name not in (known := known_types(own)):
        raise ValueError(f"There is no agent type {name}. Known: {', '.join(known)}.")
    return known[name]

"""Kinds of agent, as data: a prompt, the tools allowed, and limits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

_NAME = re.compile(r"[A-Za-z][\w-]{0,39}", re.A)


def _check(kind: str, manifest: Persona | AgentType, *limits: str) -> None:
    name, tools = manifest.name, manifest.tools
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(f"The {kind} name {name!r} must be one word of letters, digits, _ or -.")
    for field in ("prompt", "description", "model", "id_prefix", "work"):
        if not isinstance(getattr(manifest, field, None) or "", str) or manifest.prompt is None:
            raise ValueError(f"The {field} of the {kind} {name} must be text.")
    if (tools is not None or isinstance(manifest, Persona)) and (
        not isinstance(tools, list | tuple) or not all(isinstance(t, str) for t in tools)
    ):
        raise ValueError(f'The tools of the {kind} {name} must be names in a list: ["read"].')
    for limit in limits:
        value = getattr(manifest, limit)
        if value is not None and (type(value) not in (int, float) or not value > 0):
            raise ValueError(f"{limit} of the {kind} {name} must be a number above 0.")


@dataclass(frozen=True)
class Persona:
    """A kind of sub-agent. It starts each task afresh, and only its answer comes back."""

    name: str
    prompt: str
    tools: Sequence[str] = ()
    """Names from the parent's own tools and from those for sub-agents only."""
    description: str = ""
    """Tells the parent's model when to pick it."""
    max_steps: int = 15
    model: str | None = None
    """By default the parent's."""

    def __post_init__(self) -> None:
        _check("persona", self, "max_steps")


@dataclass(frozen=True)
class AgentType:
    """What `--type` picks. Its limits can only tighten the settings."""

    name: str
    prompt: str = ""
    tools: Sequence[str] | None = None
    """By default all those of the notebook agent. A name may end in `*`."""
    max_steps: int | None = None
    max_cost: float | None = None
    timeout: float | None = None
    id_prefix: str = ""
    work: str = ""
    """A noun for what it does, with which a turn that is not done says so."""

    def __post_init__(self) -> None:
        _check("agent type", self, *LIMITS)


LIMITS = ("max_steps", "max_cost", "timeout")

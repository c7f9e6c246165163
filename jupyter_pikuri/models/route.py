"""Which model a request is for, and the backend that serves it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from ..agent.model import Delta, Json, ModelInfo, Reply, Request

DEFAULT_LOCAL_REPO = "Qwen/Qwen3-4B-Instruct-2507"
DEFAULT_LOCAL_SIZE = "8 GB"
Emit = Callable[[Delta], None]

# Prefixes that mean the OpenAI protocol, and the variables that litellm reads each one's URL from.
_OPENAI_PROTOCOL = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "hosted_vllm": ("HOSTED_VLLM_API_BASE",),
    "lm_studio": ("LM_STUDIO_API_BASE",),
    "llamafile": ("LLAMAFILE_API_BASE",),
}


def provider_of(model: str) -> str:
    return model.partition("/")[0]


@dataclass(frozen=True)
class Route:
    model: str
    api_base: str | None = None
    api_key: str | None = field(default=None, repr=False)
    context_window: int | None = None
    vision: bool | None = None
    options: Json = field(default_factory=dict)

    @property
    def provider(self) -> str:
        return provider_of(self.model)

    @property
    def bare_name(self) -> str:
        return self.model.partition("/")[2]

    @property
    def openai_base(self) -> str | None:
        """The user's own endpoint for the OpenAI protocol, if this route has one."""
        if self.provider not in _OPENAI_PROTOCOL:
            return None
        bases = (self.api_base, *map(os.environ.get, _OPENAI_PROTOCOL[self.provider]))
        return next(filter(None, bases), None)

    @property
    def speaks_own_chat(self) -> bool:
        return bool(self.openai_base) and not self.bare_name.startswith("responses/")

    @property
    def key_variable(self) -> str:
        return f"{self.provider.removesuffix('_chat').upper()}_API_KEY"


class Backend(Protocol):
    async def info(self, route: Route) -> ModelInfo: ...

    async def complete(self, route: Route, request: Request, emit: Emit) -> Reply:
        """Cancelling the task must close the connection to the provider."""

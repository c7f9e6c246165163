"""Texts as vectors, computed in the model host."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from importlib.util import find_spec

from ..agent.model import Check
from . import client

DEFAULT_REPO = "Xenova/all-MiniLM-L6-v2"


def can_embed() -> bool:
    return client.HOST_POSSIBLE and bool(find_spec("onnxruntime"))


class Embedder:
    def __init__(self, repo: str = DEFAULT_REPO) -> None:
        self._repo = repo

    def __repr__(self) -> str:
        return f"Embedder({self._repo!r})"

    def __call__(self, texts: Sequence[str], check: Check = lambda: None) -> list[list[float]]:
        asked = {"op": "embed", "repo": self._repo, "texts": list(texts)}
        with closing(client.ask(asked, check)) as items:
            return list(next(item for item in items if isinstance(item, dict))["vectors"])

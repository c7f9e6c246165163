"""What litellm's table says of a model, read without the cost of importing litellm."""

from __future__ import annotations

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ..agent.model import ModelInfo
from .route import Route


class _Row(NamedTuple):
    provider: str
    alias_of: str | None
    info: ModelInfo


@cache
def _table() -> dict[str, _Row]:
    spec = find_spec("litellm")
    assert spec and spec.origin
    path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return {
        name: _Row(
            row.get("litellm_provider", ""),
            row.get("alias_of"),
            ModelInfo(
                # A price of zero is how the table spells "unknown" too.
                priced=bool(row.get("input_cost_per_token") or row.get("tiered_pricing")),
                vision=bool(row.get("supports_vision")),
                context_window=row.get("max_input_tokens"),
            ),
        )
        for name, row in json.loads(path.read_bytes()).items()
        if isinstance(row, dict) and ("litellm_provider" in row or "alias_of" in row)
    }


def listed(route: Route) -> ModelInfo | None:
    table = _table()
    model = route.model.replace("/responses/", "/").replace("/converse/", "/")
    for name in (model, model.partition("/")[2]):
        if row := table.get(name):
            row = table.get(row.alias_of or name, row)
            if name == model or row.provider.startswith(route.provider):
                return row.info
    return None


def with_overrides(route: Route, info: ModelInfo) -> ModelInfo:
    vision = info.vision if route.vision is None else route.vision
    return ModelInfo(info.priced, vision, route.context_window or info.context_window)

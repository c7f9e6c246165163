"""A tool whose schema is a server's, and whose arguments that server checks."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ...agent.model import Json
from ...agent.tool import Tool, ToolContext, ToolResult

_BY_NAME = ("properties", "$defs", "definitions")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")


def _portable(schema: Any) -> Json:
    """litellm's Gemini route fails on `true` as a schema, and on a list of `items`."""
    if not isinstance(schema, dict):
        return (
            {"anyOf": list(map(_portable, schema))} if isinstance(schema, list) and schema else {}
        )
    made = {key: value for key, value in schema.items() if key != "$schema"}
    for key, value in made.items():
        if key in _BY_NAME and isinstance(value, dict):
            made[key] = {name: _portable(each) for name, each in value.items()}
        elif key in _LISTS and isinstance(value, list):
            made[key] = list(map(_portable, value))
        elif key == "items" or (key == "additionalProperties" and isinstance(value, dict)):
            made[key] = _portable(value)
    return made


class RemoteTool(Tool[[Json, ToolContext], ToolResult]):
    def __init__(
        self, name: str, described: Json, call: Callable[[Json, ToolContext], ToolResult]
    ) -> None:
        super().__init__(
            call,
            name=name,
            description=described.get("description") or described.get("title", name),
        )
        self._described = described

    @cached_property
    def parameters(self) -> Json:
        return {"properties": {}, **_portable(self._described["inputSchema"]), "type": "object"}

    def validate(self, given: Json) -> Json:
        return given

    def run(self, values: Json, context: ToolContext) -> object:
        return self.function(values, context)

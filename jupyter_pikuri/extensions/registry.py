"""The user's own tools."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..agent.tool import AnyTool, Tool


class ToolRegistry:
    """Functions that both the agent and its scripts may call."""

    def __init__(self, functions: Iterable[Callable[..., Any]] = ()) -> None:
        self._tools: dict[str, AnyTool] = {}
        for function in functions:
            self.register(function)

    def register(self, function: Callable[..., Any]) -> AnyTool:
        """Add a function, or replace the one of its name. It works as a decorator."""
        tool = function if isinstance(function, Tool) else Tool(function)
        self._tools[tool.name] = tool
        return tool

    def __iter__(self) -> Iterator[AnyTool]:
        return iter(self._tools.values())

"""All that a server says of itself and its tools."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...agent.model import Json
from ...agent.tool import VALID_NAME


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings(list(value.items()))
    elif isinstance(value, list | tuple):
        yield from (text for item in value for text in strings(item))


def offered_name(server: str, tool: str) -> str:
    """One that every provider takes. A name that had to change gets a mark of the original."""
    name = f"{server}__{tool}"
    if VALID_NAME.fullmatch(name) and "__" not in server:
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return f"{'' if plain[0].isalpha() else 'm'}{plain}"[:57] + f"_{digest(server, tool)[:6]}"


@dataclass(frozen=True)
class Listing:
    description: str
    instructions: str
    tools: list[Json]
    """As the server gave them, with the protocol's field names."""

    def tool(self, name: str) -> Json | None:
        return next((tool for tool in self.tools if tool["name"] == name), None)

    @property
    def sections(self) -> dict[str, object]:
        own: dict[str, object] = {
            "description": self.description,
            "instructions": self.instructions,
        }
        return own | {f"tool {at}, {tool['name']}": tool for at, tool in enumerate(self.tools, 1)}

"""How to reach a server, from the settings or from `.mcp.json`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...agent.secrets import secret_in

FILE_NAME = ".mcp.json"
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SHARED_KEYS = ("command", "args", "env", "cwd", "url", "headers", "type", "description")


@dataclass(frozen=True)
class ServerConfig:
    name: str
    command: str = ""
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    type: str = ""
    description: str = ""
    tools: Sequence[str] = ("*",)
    """Which of its tools to take. A name may hold `*`."""
    timeout: float = 600
    """Seconds for one call."""

    def __post_init__(self) -> None:
        texts = (self.command, self.cwd, self.url, self.type, self.description)
        wrong = (
            not all(isinstance(each, str) for each in texts)
            or not all(isinstance(each, list | tuple) for each in (self.args, self.tools))
            or not all(isinstance(each, Mapping) for each in (self.env, self.headers))
            or type(self.timeout) not in (int, float)
        )
        if wrong or bool(self.command) == bool(self.url):
            raise ValueError(
                f"The MCP server {self.name} needs either a command, with a list of args and a "
                "table of env, or a url, with a table of headers."
            )

    @property
    def summary(self) -> str:
        variables = (f"{name}={value}" for name, value in self.env.items())
        return self.url or " ".join([*variables, self.command, *map(str, self.args)])

    def expanded(self) -> ServerConfig:
        """With `${VAR}` and `${VAR:-default}` filled in. A ValueError names a missing one."""
        return replace(
            self,
            command=os.path.expanduser(_expand(self.command)),
            args=[_expand(each) for each in self.args],
            env={name: _expand(value) for name, value in self.env.items()},
            cwd=os.path.expanduser(_expand(self.cwd)),
            url=_expand(self.url),
            headers={name: _expand(value) for name, value in self.headers.items()},
        )

    def secrets(self) -> Iterator[str]:
        for name, value in (*self.env.items(), *self.headers.items()):
            is_token = name.lower() == "authorization"
            name = "TOKEN" if is_token else name.replace("-", "_")
            yield secret_in(name, str(value).rpartition(" ")[2] if is_token else str(value))


def _expand(value: object) -> str:
    def lookup(match: re.Match[str]) -> str:
        found = os.environ.get(match[1])
        if (found := found or (found if match[2] is None else match[2])) is None:
            raise ValueError(f"It needs the environment variable {match[1]}, which is not set.")
        return found

    return _VARIABLE.sub(lookup, value if isinstance(value, str) else json.dumps(value))


def parse_file(text: str, path: Path) -> tuple[ServerConfig, ...]:
    """Other programs share this file, so keys that are theirs are passed over."""
    defaults: dict[str, Any] = {"cwd": str(path.parent)}
    try:
        return tuple(
            ServerConfig(name, **defaults | {k: table[k] for k in _SHARED_KEYS if k in table})
            for name, table in json.loads(text)["mcpServers"].items()
            if not table.get("disabled")
        )
    except (LookupError, TypeError, AttributeError):
        raise ValueError('It must look like {"mcpServers": {"NAME": {"command": …}}}.') from None

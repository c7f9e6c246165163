"""How to reach a server, from the settings or from `.mcp.json`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ...agent.secrets import MASK, secret_in

FILE_NAME = ".mcp.json"
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SHARED_KEYS = ("command", "args", "env", "cwd", "url", "headers", "type", "description", "tools")
_KEY_FLAG = re.compile(r"-[\w-]*(?:key|token|secret|password|header|auth)[\w-]*", re.I)
_KINDS: list[tuple[Any, str, list[str]]] = [
    (str, "text", ["command", "cwd", "url", "type", "description"]),
    (list | tuple, "a list", ["args", "tools", "disabled_tools"]),
    (Mapping, "a table", ["env", "headers"]),
    (int | float, "a number", ["timeout"]),
]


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
    disabled_tools: Sequence[str] = ()
    fault: str = field(default="", metadata={"internal": True})
    """Why its entry in `.mcp.json` cannot be used."""

    def __post_init__(self) -> None:
        for kind, wanted, keys in _KINDS:
            if wrong := next(
                (key for key in keys if not isinstance(getattr(self, key), kind)), None
            ):
                raise ValueError(f"`{wrong}` of the MCP server {self.name} must be {wanted}.")
        if not self.fault and bool(self.command) == bool(self.url):
            raise ValueError(f"The MCP server {self.name} needs either a command or a url.")

    @property
    def summary(self) -> str:
        """What it runs or reaches, without the values that are likely to be keys."""
        words = [self.command, *map(str, self.args)]
        shown = [
            MASK
            if _KEY_FLAG.fullmatch(before)
            else re.sub(f"({_KEY_FLAG.pattern}=).*", rf"\1{MASK}", word, flags=re.I)
            for before, word in zip(["", *words], words, strict=False)
        ]
        variables = (f"{name}=…" for name in self.env)
        return self.fault or self.url.partition("?")[0] or " ".join([*variables, *shown])

    def takes(self, tool: str) -> bool:
        return tool not in self.disabled_tools and any(
            fnmatchcase(tool, each) for each in self.tools
        )

    def within(self, folder: Path) -> ServerConfig:
        """With its working folder taken from that of the file which names it."""
        is_relative = not self.cwd.startswith(("~", "$"))
        return replace(self, cwd=str(folder / self.cwd)) if is_relative else self

    def expanded(self) -> ServerConfig:
        """With `${VAR}` and `${VAR:-default}` filled in. A ValueError says why it cannot start."""
        if self.fault or self.type == "sse":
            raise ValueError(self.fault or "It uses SSE. Give its streamable HTTP address instead.")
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


def _entry(name: str, table: dict[str, Any], folder: Path) -> ServerConfig:
    given = {key: table[key] for key in _SHARED_KEYS if table.get(key) is not None}
    try:
        return ServerConfig(name, **given, disabled_tools=table.get("disabledTools") or ()).within(
            folder
        )
    except ValueError as error:
        return ServerConfig(name, fault=str(error))


def parse_file(text: str, path: Path) -> tuple[ServerConfig, ...]:
    """Other programs share this file, so what is theirs is passed over or fails only its server."""
    try:
        document = json.loads(text)
        tables = document.get("mcpServers") or document.get("servers") or {}
        return tuple(_entry(n, t, path.parent) for n, t in tables.items() if not t.get("disabled"))
    except AttributeError:
        raise ValueError('It must look like {"mcpServers": {"NAME": {"command": …}}}.') from None

"""The user's variables, and what the model has been told of them."""

from __future__ import annotations

import re
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from ..agent.manifests import AgentType, Persona
from ..agent.model import Json
from ..agent.secrets import secret_in
from ..agent.tool import AnyTool, Tool
from .inspection import DETAILED_COLUMNS
from .summaries import describer, summarize

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

T = TypeVar("T")
WORD = re.compile(r"[^\W\d]\w*")
_MOST_CHARACTERS = 6000
_MOST_WATCHED = 200
_LARGEST_SETTINGS_DICT = 30


def user_variables(shell: InteractiveShell) -> Json:
    hidden: Any = shell.user_ns_hidden
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if type(name) is str and name[:1] != "_" and not (name in hidden and hidden[name] is value)
    }


def notebook_tools(shell: InteractiveShell) -> list[AnyTool]:
    """The `@tool` functions in the namespace. An alias of an older version gives way."""
    found: dict[str, AnyTool] = {}
    for name, value in user_variables(shell).items():
        if type(value) is Tool and (value.name not in found or name == value.function.__name__):
            found[value.name] = value
    return [found[name] for name in sorted(found)]


def defined(shell: InteractiveShell, kind: type[T]) -> list[T]:
    return [value for value in user_variables(shell).values() if type(value) is kind]


def secret_values(namespace: Json) -> Iterator[str]:
    """Keys that were typed or read into variables or small dicts, rather than the environment."""
    for name, value in list(namespace.items()):
        small_dict = type(value) is dict and len(value) <= _LARGEST_SETTINGS_DICT
        for key, text in list(value.items()) if small_dict else [(name, value)]:
            if type(text) is str and type(key) is str:
                yield secret_in(key, text)


class KnownVariables:
    """The summaries that a conversation holds, so that only changes are sent again."""

    def __init__(self, told: dict[str, str] | None = None) -> None:
        self.told = dict(told or {})

    def changes(self, variables: Json, text: str, detailed: frozenset[str] = frozenset()) -> str:
        """Describe what is new, within bounds. Variables that `text` names come first."""
        named = set(WORD.findall(text))
        data_kinds = set(filter(describer, set(map(type, variables.values()))))
        modules = {n: v for n, v in variables.items() if type(v) is types.ModuleType}
        newest_first = [n for n in reversed(variables) if n not in modules and n.isidentifier()]
        newest_first = [
            n for n in newest_first if type(variables[n]) not in (Tool, Persona, AgentType)
        ]
        ranked = sorted(newest_first, key=lambda n: type(variables[n]) not in data_kinds)
        # Beyond the most relevant, only what the model already believes must be kept true.
        watched = [
            n for at, n in enumerate(ranked) if at < _MOST_WATCHED or n in named or n in self.told
        ]
        watched.sort(key=lambda n: (n not in detailed, n not in named))
        lines, room, stale = self._imports(modules), _MOST_CHARACTERS, []
        for name in watched:
            summary = summarize(variables[name])
            if self.told.get(name) == summary and name not in detailed:
                continue
            full = summarize(variables[name], DETAILED_COLUMNS) if name in detailed else summary
            line = f"{name}: {full}"
            if len(line) <= room or room == _MOST_CHARACTERS:
                lines.append(line[: 2 * _MOST_CHARACTERS])
                room -= len(line) + 1
                self.told[name] = summary
            elif self.told.pop(name, None):
                stale.append(name)
        gone = [name for name in self.told if name not in variables]
        self.told = {name: told for name, told in self.told.items() if name in variables}
        for label, names in (("Changed too", stale), ("Gone", gone)):
            if names:
                lines.append(f"{label}: {', '.join(names[:_MOST_WATCHED])}")
        if lines and (unlisted := sum(name not in self.told for name in ranked)):
            lines.append(f"({unlisted:,} more variables are not listed)")
        return "\n".join(lines)

    def _imports(self, modules: dict[str, types.ModuleType]) -> list[str]:
        names = {alias: str(module.__dict__.get("__name__")) for alias, module in modules.items()}
        new = [(a, name) for a, name in names.items() if self.told.get(a) != name][:_MOST_WATCHED]
        self.told.update(new)
        listed = [name if alias == name else f"{name} as {alias}" for alias, name in new]
        return [f"Imported: {', '.join(listed)}"] if listed else []

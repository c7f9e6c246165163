"""What the model is told of the notebook before each prompt."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..agent.configurator import Configurator, Extension
from ..agent.events import Event, TurnFinished
from ..agent.history import tagged
from ..agent.text import clip, count
from .tracebacks import CellError, LatestError
from .variables import KnownVariables, user_variables

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MENTION = re.compile(r"""(?<![\w@])@(?:"([^"\n]{1,250})"|([\w./\\~-]{1,250}))""")
_MOST_MENTIONS = 20
_TABLES = (".csv", ".tsv", ".tab")


@dataclass
class Told:
    """What one conversation has heard of the notebook."""

    variables: KnownVariables = field(default_factory=KnownVariables)
    error: CellError | None = None


class NotebookContext(Extension):
    def __init__(self, shell: InteractiveShell, errors: LatestError, told: Told) -> None:
        self._shell = shell
        self._errors = errors
        self._told = told
        # A copy, because a turn that the provider refuses leaves no trace in the conversation.
        self._telling = Told(KnownVariables(told.variables.told), told.error)

    def configure(self, c: Configurator) -> None:
        c.add_context(self.describe)
        c.add_listener(self._commit)

    def _commit(self, event: Event) -> None:
        if isinstance(event, TurnFinished):
            source, target = (self._telling, self._told)[:: 1 if event.kept else -1]
            target.variables, target.error = KnownVariables(source.variables.told), source.error

    def changed_variables(self, text: str, detailed: frozenset[str] = frozenset()) -> str:
        return self._telling.variables.changes(user_variables(self._shell), text, detailed)

    def describe(self, prompt: str) -> str:
        mentions = [quoted or bare.rstrip(".-") for quoted, bare in _MENTION.findall(prompt)]
        mentions = list(dict.fromkeys(mentions))[:_MOST_MENTIONS]
        files = {name: summary for name in mentions if (summary := _describe_file(name))}
        names = frozenset(name.partition(".")[0] for name in mentions if name not in files)
        heading = "Changed variables:" if self._telling.variables.told else "Variables:"
        variables = self.changed_variables(prompt, names)
        parts = [f"{heading}\n{variables}" if variables else "", *files.values(), self._error()]
        text = "\n".join(filter(None, parts))
        return tagged("notebook", text) if text else ""

    def _error(self) -> str:
        error, since = self._errors.error, self._errors.cells_since
        if error is None or error is self._telling.error:
            return ""
        self._telling.error = error
        when = f" ({count(since, 'cell')} ran since)" if since else ""
        source = clip(error.source.strip(), 80, 4000)
        return f"Latest error{when}, from this cell:\n```\n{source}\n```\n{error.traceback}"


def _describe_file(name: str) -> str:
    path = Path(os.path.expanduser(name))
    if not os.path.isfile(path):
        return ""
    try:
        summary = f"File {name!r}: {count(path.stat().st_size, 'byte')}"
        if path.suffix.lower() not in _TABLES:
            return summary
        with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
            return f"{summary}, first line {file.readline(2000).rstrip()!r}"
    except OSError as error:
        return f"File {name!r}: {error.strerror}"

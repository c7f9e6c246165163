"""What the model is told of the notebook before each prompt."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ..agent.configurator import Configurator, Extension
from ..agent.events import Event, TurnFinished
from ..agent.history import tagged
from ..agent.text import clip, count, one_line
from ..agent.working import WorkingMemory
from .outline import KnownCells, fenced
from .protocol import Notebook, Place, shown_id
from .results import as_text
from .tracebacks import CellError, LatestError
from .variables import KnownVariables, user_variables

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MENTION = re.compile(r"""(?<![\w@])@(?:"([^"\n]{1,250})"|((?:cell:)?[\w./\\~-]{1,250}))""")
_LIBRARIES = (
    *("pandas", "polars", "numpy", "duckdb", "scipy", "sklearn", "statsmodels"),
    *("matplotlib", "seaborn", "plotly", "altair"),
)
_MOST_MENTIONS = 20
_TABLES = (".csv", ".tsv", ".tab")


@dataclass
class Told:
    """What one conversation has heard of the notebook."""

    variables: KnownVariables = field(default_factory=KnownVariables)
    cells: KnownCells = field(default_factory=KnownCells)
    error: CellError | None = None
    libraries: bool = False
    premise: object = None
    """When it changes, the model can no longer see what it was told."""

    def copy(self) -> Told:
        cells = KnownCells(dict(self.cells.sources), dict(self.cells.shown))
        return Told(
            KnownVariables(self.variables.told), cells, self.error, self.libraries, self.premise
        )


class NotebookContext(Extension):
    def __init__(
        self,
        shell: InteractiveShell,
        errors: LatestError,
        told: Told,
        notebook: Notebook | None,
        place: Place,
        working: WorkingMemory | None = None,
        schema_only: bool = False,
    ) -> None:
        self._working, self._schema_only = working or WorkingMemory(), schema_only
        self._shell, self._errors, self._told = shell, errors, told
        self._notebook, self._place = notebook, place
        # A copy, because a turn that the provider refuses leaves no trace in the conversation.
        self._telling = told.copy()

    def configure(self, c: Configurator) -> None:
        c.add_context(self.describe)
        c.add_listener(self._commit)

    @property
    def cells(self) -> KnownCells:
        return self._telling.cells

    def _commit(self, event: Event) -> None:
        if isinstance(event, TurnFinished) and event.kept:
            vars(self._told).update(vars(self._telling.copy()))
        elif isinstance(event, TurnFinished):
            self._telling = self._told.copy()

    def changed_variables(self, text: str, detailed: frozenset[str] = frozenset()) -> str:
        changes = self._telling.variables.changes(user_variables(self._shell), text, detailed)
        self._working.variables = self._telling.variables.told
        return changes

    def describe(self, prompt: str) -> str:
        if self._telling.premise != (premise := (self._schema_only, self._working.summarised)):
            self._telling = Told(premise=premise)
        mentions = [quoted or bare.rstrip(".-") for quoted, bare in _MENTION.findall(prompt)]
        mentions = list(dict.fromkeys(mentions))[:_MOST_MENTIONS]
        files = {
            name: summary
            for name in mentions
            if (summary := _describe_file(name, self._schema_only))
        }
        names = frozenset(name.partition(".")[0] for name in mentions if name not in files)
        heading = "Changed variables:" if self._telling.variables.told else "Variables:"
        variables = self.changed_variables(prompt, names)
        parts = [
            f"{heading}\n{variables}" if variables else "",
            *files.values(),
            *self._cells(mentions),
        ]
        if not self._telling.libraries and any(parts):
            self._telling.libraries = True
            parts[:0] = [_libraries(), _files()]
        if selection := self._place.selection:
            parts.append(f"The user has selected:\n{fenced(clip(selection, 200, 8000))}")
        text = "\n".join(filter(None, parts))
        return tagged("notebook", text) if text else ""

    def _cells(self, mentions: list[str]) -> list[str]:
        cells = self._notebook.cells() if self._notebook else []
        named = [c for c in cells if {f"cell:{shown_id(c.id)}", f"cell:{c.id}"} & set(mentions)]
        self._errors.locate(cells)
        error = self._errors.error if self._errors.error is not self._telling.error else None
        failed = next((c for c in cells if error and error.came_from(c.id, c.source)), None)
        wanted = {cell.id for cell in (*named, failed) if cell}
        parts = [self.cells.changes(cells, self._place, wanted) if self._notebook else ""]
        for cell in () if self._schema_only else named:
            if self._notebook and cell is not failed and (cell.count or cell.error):
                outputs = as_text(self._notebook.read(cell.id).get("outputs", []))
                parts.append(f"Output of [{shown_id(cell.id)}]:\n{clip(outputs, 40, 2000)}")
        if error:
            self._telling.error, since = error, self._errors.cells_since
            when = f" ({count(since, 'cell')} ran since)" if since else ""
            source = f"this cell:\n{fenced(clip(error.source.strip(), 80, 4000))}"
            what = error.kind if self._schema_only else error.traceback
            where = f"[{shown_id(failed.id)}]:" if failed else source
            parts.append(f"Latest error{when}, from {where}\n{what}")
        return parts


def _libraries() -> str:
    """Saves the call in which a model finds out that its favourite is missing."""
    found = [name for name in _LIBRARIES if name in sys.modules or find_spec(name)]
    return f"Installed data libraries: {', '.join(found) or 'none of the common ones'}"


def _files() -> str:
    """Saves the call in which it looks for the data."""
    with suppress(OSError), os.scandir() as entries:
        seen = (
            e.name + ("/" if e.is_dir() else "")
            for e in islice(entries, 1000)
            if e.name[0] not in "._"
        )
        if names := sorted(name for name in seen if not name.endswith((".ipynb", ".pikuri.json"))):
            return one_line(f"Files here: {', '.join(names)}", 500)
    return ""


def _describe_file(name: str, schema_only: bool) -> str:
    path = Path(os.path.expanduser(name))
    if not os.path.isfile(path):
        return ""
    try:
        summary = f"File {name!r}: {count(path.stat().st_size, 'byte')}"
        if schema_only or path.suffix.lower() not in _TABLES:  # Its first line may be data.
            return summary
        with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
            return f"{summary}, first line {file.readline(2000).rstrip()!r}"
    except OSError as error:
        return f"File {name!r}: {error.strerror}"

"""Which notebook, and which of its cells, the running turn belongs to."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..notebook.protocol import Cell
from ..replay.files import RecordFile, RecordPlace, SavedNotebook, read_saved
from ..replay.record import RecordedTurn
from .failures import AgentError
from .frontends import Frontend
from .kernel import ExecuteRequest
from .remote import RemoteNotebook, RemoteRecord

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@dataclass
class Located:
    place: RecordPlace
    cells: list[Cell]
    cell_id: str
    path: Path


@dataclass
class CellRun:
    """One execution of one of the user's cells."""

    source: str = ""
    ordinal: int = 0
    """How often this same source ran before."""
    turns: list[RecordedTurn] = field(default_factory=list)


class Locator:
    def __init__(self, shell: InteractiveShell, folder: Path) -> None:
        self._shell, self._folder = shell, folder
        self._runs: Counter[str] = Counter()
        self.run: CellRun | None = None

    def note_start(self, source: str) -> None:
        self.run = CellRun(source, self._runs[source.strip()])
        if "agent" in source:
            self._runs[source.strip()] += 1

    def locate(
        self,
        request: ExecuteRequest,
        frontend: Frontend | None,
        document: RemoteNotebook | None,
        named: str | None,
    ) -> Located | None:
        if not self.run or self.run.source != request.code:  # This cell loaded the extension.
            self.note_start(request.code)
        if frontend and document and request.cell_id:
            cells = document.first_cells()
            if not frontend.remembers:
                return Located(
                    RemoteRecord(document, frontend.path), cells, request.cell_id, frontend.path
                )
            ids = [cell.id for cell in cells]
            file = RecordFile(frontend.path, frontend.notebook, frontend.former_path, ids)
            return (
                Located(file, cells, request.cell_id, frontend.path)
                if frontend.path.is_file()
                else None
            )
        if not (saved := self._find_saved(request, frontend, named)):
            return None
        file = RecordFile(saved.path, saved.id, cell_ids=[cell.id for cell in saved.cells])
        return Located(file, saved.cells, self._cell_in(saved, request), saved.path)

    def _find_saved(
        self, request: ExecuteRequest, frontend: Frontend | None, named: str | None
    ) -> SavedNotebook | None:
        if frontend:
            return read_saved(frontend.path)
        if named:
            if not (saved := read_saved(self._folder / os.path.expanduser(named))):
                raise AgentError(
                    f"PIKURI_NOTEBOOK names {named}, which is not a readable notebook."
                )
            return saved
        hints = [self._shell.user_ns.get("__vsc_ipynb_file__")]
        if request.can_prompt:  # A headless kernel may have inherited it from another notebook's.
            hints.append(os.environ.get("JPY_SESSION_NAME"))
        if hinted := next(filter(None, (read_saved(Path(str(h))) for h in hints if h)), None):
            return hinted
        notebooks = filter(None, map(read_saved, sorted(self._folder.glob("*.ipynb"))))
        holders = [saved for saved in notebooks if _twins(saved, request.code)]
        holders = [saved for saved in holders if not saved.is_output] or holders
        if len(holders) > 1 and not request.can_prompt:
            names = ", ".join(saved.path.name for saved in holders[:5])
            raise AgentError(
                f"{names} all hold this cell. Set PIKURI_NOTEBOOK to the one that runs."
            )
        return holders[0] if len(holders) == 1 else None

    def _cell_in(self, saved: SavedNotebook, request: ExecuteRequest) -> str:
        twins = _twins(saved, request.code)
        if request.cell_id and (not twins or any(c.id == request.cell_id for c in saved.cells)):
            return request.cell_id
        ordinal = self.run.ordinal if self.run else 0
        return twins[ordinal % len(twins)] if twins else f"unsaved-{ordinal}"


def _twins(saved: SavedNotebook, source: str) -> list[str]:
    return [c.id for c in saved.cells if c.type == "code" and c.source.strip() == source.strip()]

"""Taking back a turn's changes to cells, and nothing that the user did since."""

from __future__ import annotations

from collections.abc import Sequence

from ..agent.model import Json
from ..agent.text import count
from .protocol import CellMissing, Conflict, Notebook, OutputUpdate


def inserted(cell_id: str, source: str) -> Json:
    return {"kind": "insert", "id": cell_id, "source": source}


def edited(before: Json, source: str) -> Json:
    return {"kind": "edit", "id": before["id"], "source": source, "before": before}


def deleted(before: Json, after: list[str] | None) -> Json:
    return {"kind": "delete", "id": before["id"], "before": before, "after": after}


def undo(notebook: Notebook, changes: Sequence[Json]) -> str:
    kept: set[str] = set()
    for change in reversed(changes):
        if change["id"] not in kept:
            try:
                _take_back(notebook, change)
            except Conflict:
                kept.add(change["id"])
            except CellMissing:
                pass  # The user deleted it, and so it stays deleted.
    cells = notebook.cells() if kept else []
    places = ", ".join(f"#{at}" for at, cell in enumerate(cells, 1) if cell.id in kept)
    undone = len({change["id"] for change in changes} - kept)
    left = f" Left as you edited it since: cell {places}." if places else ""
    return f"Undid the changes to {count(undone, 'cell')}.{left}"


def _take_back(notebook: Notebook, change: Json) -> None:
    cell_id, before = change["id"], change.get("before", {})
    if change["kind"] == "insert":
        notebook.delete(cell_id, change["source"])
    elif change["kind"] == "delete":
        notebook.insert(before, change["after"])
    else:
        notebook.replace(cell_id, change["source"], before["source"])
        if before["cell_type"] == "code":
            trusted = bool(before["metadata"].get("trusted"))
            update = OutputUpdate(0, before["outputs"], before["execution_count"], trusted=trusted)
            notebook.show(cell_id, update, wait=True)

"""Where a notebook's record is kept, and which notebook a kernel is running."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from .. import paths
from ..notebook.protocol import Cell
from .digests import text_digest
from .record import MAX_BYTES, Record, RecordError, record_path


class RecordPlace(Protocol):
    def load(self) -> Record: ...

    def save(self, record: Record) -> None: ...


@dataclass(frozen=True)
class RecordFile:
    notebook: Path
    notebook_id: str | None = None
    former: Path | None = None
    """The notebook that this one was renamed or copied from."""
    cell_ids: Collection[str] = ()

    def load(self) -> Record:
        own = record_path(self.notebook)
        if own.exists() and not self._is_foreign(record := _read(own)):
            return record
        if self.former and record_path(self.former).exists():
            return _read(record_path(self.former))
        for sibling in sorted(own.parent.glob("*.pikuri.json")) if self.notebook_id else ():
            with suppress(RecordError):
                if (record := _read(sibling)).notebook == self.notebook_id:
                    return record
        return Record()

    def _is_foreign(self, record: Record) -> bool:
        """Left behind by a deleted notebook of the same name."""
        if record.notebook in (None, self.notebook_id) or not self.cell_ids:
            return False
        return {*record.spent_cells, *(t.cell for t in record.turns)}.isdisjoint(self.cell_ids)

    def save(self, record: Record) -> None:
        record.notebook = self.notebook_id or record.notebook
        paths.write_atomically(record_path(self.notebook), record.dumps(), shared=True)


def _read(path: Path) -> Record:
    try:
        with path.open("rb") as file:
            return Record.loads(file.read(MAX_BYTES + 1), path.name)
    except OSError as error:
        raise RecordError(f"Cannot read {path.name}: {error.strerror}.") from None


def notebook_id(metadata: Mapping[str, Any]) -> str | None:
    found: str | None = (metadata.get("pikuri") or {}).get("id")
    return found


def steady_ids(given: Iterable[tuple[object, str]]) -> list[str]:
    """For cells' ids and sources: ids that are there, unique, and the same at each reading."""
    ids: dict[str, None] = {}
    for cell_id, source in given:
        valid = isinstance(cell_id, str) and 0 < len(cell_id) <= 64 and cell_id.isascii()
        found = str(cell_id) if valid and f"_{cell_id}".replace("-", "_").isidentifier() else ""
        while not found or found in ids:
            found = text_digest(found + source)[:8]
        ids[found] = None
    return list(ids)


@dataclass(frozen=True)
class SavedNotebook:
    path: Path
    id: str | None
    cells: list[Cell]
    is_output: bool
    """papermill or nbconvert wrote it from another. papermill does so while that one runs."""


def read_saved(path: Path) -> SavedNotebook | None:
    """Without nbformat, which takes most of a second to import."""
    try:
        return _read_saved(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


@lru_cache(maxsize=256)
def _read_saved(path: Path, modified: int) -> SavedNotebook:
    document = json.loads(path.read_bytes())
    raw = document["cells"] if "cells" in document else document["worksheets"][0]["cells"]
    sources = ["".join(cell.get("source", cell.get("input", ""))) for cell in raw]
    ids = steady_ids((cell.get("id"), source) for cell, source in zip(raw, sources, strict=True))
    cells = [Cell(i, c["cell_type"], s) for i, c, s in zip(ids, raw, sources, strict=True)]
    metadata = document.get("metadata", {})
    papermill = metadata.get("papermill", {})
    is_output = (
        papermill.get("input_path") != papermill.get("output_path") or ".nbconvert" in path.suffixes
    )
    return SavedNotebook(path, notebook_id(metadata), cells, is_output)

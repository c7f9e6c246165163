"""A notebook on disk: making its job, and writing what came of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode

from .. import paths
from ..replay.files import RecordFile, notebook_id
from ..replay.record import record_path
from .notebooks import new_notebook, parse_notebook, read_bytes
from .outcomes import Outcome, UsageError


@dataclass
class Target:
    path: Path
    out: Path | None = None
    _read: bytes | None = None
    _read_record: bytes | None = None
    _record: str | None = None

    def read(self, kernel: str | None = None) -> tuple[NotebookNode, str | None]:
        """The notebook and its record. A path that does not exist starts a new notebook."""
        if self.out:
            RecordFile(self.out).load()  # One that cannot be read must not be overwritten.
        if not self.path.exists():
            return new_notebook(kernel), None
        self._read = read_bytes(self.path)
        notebook = parse_notebook(self._read, self.path)
        own_id, ids = notebook_id(notebook.metadata), [c.id for c in notebook.cells]
        record = RecordFile(self.path, own_id, cell_ids=ids).load()
        self._read_record = _contents(record_path(self.path))
        self._record = record.dumps() if record.turns or record.spent_cells else None
        return notebook, self._record

    def write(self, outcome: Outcome) -> str:
        """Gives a remark, if there is one to make."""
        if not self.out or outcome.notebook is None:
            return ""
        out, record, remark = self.out, outcome.record, ""
        if out == self.path:
            same_record = record == self._record and self._read_record is not None
            record_moved_on = self._read_record != _contents(record_path(out))
            if self._read != _contents(out) or (record_moved_on and not same_record):
                out = _unused(out)
                remark = (
                    f"{self.path} or its record changed during the run. The result is in {out}."
                )
            elif same_record:
                record = None
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            paths.write_atomically(out, outcome.notebook, shared=True)
            if record is not None:
                paths.write_atomically(record_path(out), record, shared=True)
        except OSError as error:
            raise UsageError(f"Cannot write {out} and its record: {error.strerror}.") from None
        return remark


def _contents(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _unused(path: Path) -> Path:
    names = (path.with_suffix(f".run{number}.ipynb") for number in range(1, 10**6))
    return next(name for name in names if not name.exists())

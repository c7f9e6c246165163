"""A notebook on disk: making its job, and writing what came of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode

from .. import paths
from ..replay.files import RecordFile
from ..replay.record import RecordError, record_path
from .notebooks import new_notebook, parse_notebook, read_bytes
from .outcomes import Outcome, UsageError


@dataclass
class Target:
    path: Path
    out: Path | None = None
    _read: bytes | None = None

    def read(self, kernel: str | None = None) -> tuple[NotebookNode, str | None]:
        """The notebook and its record. A path that does not exist starts a new notebook."""
        if self.out:
            RecordFile(self.out).load()  # One that cannot be read must not be overwritten.
        if not self.path.exists():
            return new_notebook(kernel), None
        self._read = read_bytes(self.path)
        notebook = parse_notebook(self._read, self.path)
        record = RecordFile(self.path, notebook.metadata.get("pikuri", {}).get("id")).load()
        return notebook, record.dumps() if record.turns else None

    def write(self, outcome: Outcome) -> str:
        """Gives a remark, if there is one to make."""
        if not self.out or outcome.notebook is None:
            return ""
        out, remark = self.out, ""
        if out == self.path and self._read != (out.read_bytes() if out.exists() else None):
            out = _unused(out)
            remark = f"{self.path} changed during the run, so the result is in {out}."
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            paths.write_atomically(out, outcome.notebook, mode=0o644)
            if outcome.record is not None and RecordFile(out).load().dumps() != outcome.record:
                paths.write_atomically(record_path(out), outcome.record, mode=0o644)
        except (OSError, RecordError) as error:
            raise UsageError(f"Cannot write {out} and its record: {error}") from None
        return remark


def _unused(path: Path) -> Path:
    names = (path.with_suffix(f".run{number}.ipynb") for number in range(1, 10**6))
    return next(name for name in names if not name.exists())

"""Which stored notebook a frontend's document is, across renames, copies and unsaved reloads."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..database import StoreError
from .store import MessageStore


def _holds(path: Path, notebook: str) -> bool:
    with suppress(OSError):
        return notebook.encode() in path.read_bytes()
    return False


def identify(
    store: MessageStore, claimed: str | None, path: Path, cell_ids: Sequence[str]
) -> tuple[str, Path | None]:
    """The notebook's id, and its former path if it was renamed or copied.

    `claimed` is the id in its metadata, which an unsaved notebook loses at a reload, and which a
    copy shares with its original.
    """
    new = uuid.uuid4().hex
    try:
        former = store.notebook_path(claimed) if claimed else None
        if claimed and former in (None, str(path)):
            return claimed, None
        if known := store.notebook_at(str(path), cell_ids):
            return known, None
        if not claimed or not former:
            return new, None
        notebook = claimed
        if _holds(Path(former), claimed) and not (path.exists() and path.samefile(former)):
            store.fork(claimed, new)
            notebook = new
        store.note_notebook(notebook, str(path), cell_ids)
        return notebook, Path(former)
    except StoreError:
        return claimed or new, None

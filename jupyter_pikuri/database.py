"""A private SQLite file with a format version, shared by any number of kernels."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class StoreError(Exception):
    pass


class Database:
    def __init__(self, path: Path | str, schema: str, version: int) -> None:
        """The file is made on first use."""
        self.path = Path(path)
        self._schema, self._version = schema, version
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with suppress(FileExistsError):  # SQLite gives its side files the same mode.
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        db = sqlite3.connect(self.path, timeout=10, isolation_level=None, check_same_thread=False)
        try:
            self._prepare(db)
        except BaseException:
            db.close()
            raise
        return db

    def _prepare(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("begin immediate")
            (version,) = db.execute("pragma user_version").fetchone()
            if version > self._version:
                raise StoreError(f"{self.path} is from a newer version. Upgrade jupyter_pikuri.")
            if not version:
                for statement in (
                    *self._schema.split(";"),
                    f"pragma user_version = {self._version}",
                ):
                    db.execute(statement)
        with suppress(sqlite3.OperationalError):  # It does not wait for a lock. A later open will.
            db.execute("pragma journal_mode = wal")
        for pragma in ("synchronous = normal", "foreign_keys = on", "secure_delete = on"):
            db.execute(f"pragma {pragma}")

    @contextmanager
    def _transaction(self, writes: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                db = self._connection = self._connection or self._open()
                with db:
                    db.execute("begin immediate" if writes else "begin")
                    yield db
        except (sqlite3.Error, OSError) as error:
            remedy = "Check the disk, or move that file away."
            raise StoreError(f"Cannot use {self.path} ({error}). {remedy}") from error

    @contextmanager
    def _erasing(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            with self._transaction() as db:
                yield db
            db.execute("pragma wal_checkpoint(truncate)")  # The log still holds the old pages.

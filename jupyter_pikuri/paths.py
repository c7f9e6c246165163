"""Where a user's settings and state live, and how files there are written."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import platformdirs


def _home(default: Path) -> Path:
    moved = os.environ.get("PIKURI_HOME")
    return Path(moved).expanduser().absolute() if moved else default


def config_folder() -> Path:
    return _home(platformdirs.user_config_path("pikuri", appauthor=False))


def data_folder() -> Path:
    return _home(platformdirs.user_data_path("pikuri", appauthor=False))


def write_atomically(path: Path, text: str, mode: int = 0o600) -> None:
    """Readers see the old text or the new. `mode` is for a new file; an old one keeps its own."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(handle, "w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(handle)
        os.chmod(temporary, path.stat().st_mode if path.exists() else mode)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)

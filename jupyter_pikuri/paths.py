"""Where a user's settings and state live, and how files there are written."""

from __future__ import annotations

import os
import shutil
import uuid
from itertools import takewhile
from pathlib import Path

import platformdirs


def _home(default: Path) -> Path:
    moved = os.environ.get("PIKURI_HOME")
    return Path(moved).expanduser().absolute() if moved else default


def config_folder() -> Path:
    return _home(platformdirs.user_config_path("pikuri", appauthor=False))


def data_folder() -> Path:
    return _home(platformdirs.user_data_path("pikuri", appauthor=False))


def project_folders(folder: Path) -> list[Path]:
    """From `folder` up to the root of its project, where `.git` or `pikuri.toml` is."""
    folder, home = folder.resolve(), Path.home().resolve()
    chain = [folder, *takewhile(lambda each: not home.is_relative_to(each), folder.parents)]
    for at, each in enumerate(chain, 1):
        if any(os.path.exists(each / mark) for mark in (".git", "pikuri.toml")):
            return chain[:at]
    return [folder]


def write_atomically(path: Path, text: str | bytes, shared: bool = False) -> None:
    """Readers see the old text or the new. A new file is private, or if `shared` as umask says."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o777 if shared else 0o700)
    temporary = path.with_name(f".pikuri-{uuid.uuid4().hex}")
    handle = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if shared else 0o600)
    try:
        if path.exists():
            shutil.copymode(path, temporary)
        with open(handle, "wb") as file:
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            os.fsync(handle)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)

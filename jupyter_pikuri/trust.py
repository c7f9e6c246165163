"""Which project files the user has trusted, as they read at the time."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from . import paths


def _marker(path: Path, text: str) -> Path:
    content = os.fsencode(path.resolve()) + b"\0" + text.encode()
    return paths.data_folder() / "trusted-v1" / hashlib.sha256(content).hexdigest()


def is_trusted(path: Path, text: str) -> bool:
    return _marker(path, text).exists()


def grant(path: Path, text: str) -> None:
    paths.write_atomically(_marker(path, text), f"{str(path)!a}\n")

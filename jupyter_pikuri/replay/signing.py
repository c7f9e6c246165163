"""Telling the user's own recorded code from anyone else's."""

from __future__ import annotations

import hmac
import json
import os
import secrets
from contextlib import suppress
from pathlib import Path

from .. import paths, trust
from .record import RecordedTurn

_APPROVED = Path("/record")


def _code(turn: RecordedTurn) -> str:
    """All that decides what a replay runs."""
    calls = [
        (call.name, call.code, call.status, call.cell, bool(call.output)) for call in turn.calls
    ]
    return json.dumps([turn.prompt, turn.history, turn.kept, calls])


def _key() -> bytes:
    path = paths.data_folder() / "record.key"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        paths.write_atomically(draft, secrets.token_hex(32))
        with suppress(FileExistsError):  # A link, so that of two kernels one wins.
            os.link(draft, path)
        draft.unlink()
    return path.read_bytes()


def signature(turn: RecordedTurn) -> str:
    with suppress(OSError):
        return hmac.new(_key(), _code(turn).encode(), "sha256").hexdigest()[:32]
    return ""


def is_trusted(turn: RecordedTurn) -> bool:
    own = signature(turn)
    return bool(own and own == turn.signature) or trust.is_trusted(_APPROVED, _code(turn))


def approve(turn: RecordedTurn) -> None:
    with suppress(OSError):
        trust.grant(_APPROVED, _code(turn))

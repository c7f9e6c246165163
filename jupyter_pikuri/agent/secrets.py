"""Masking the values of keys and passwords."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar, cast

T = TypeVar("T")
MASK = "[secret]"
_SHORTEST = 8
_PREFIX = 16  # A table or a traceback may show only the start of a key.
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|\w*PASSWORD|PASSWD|PAT)(_|\d*$)", re.I)
_PLACE_NAME = re.compile(r"_(FILE|PATH|DIR|URL|URI|NAME)$", re.I)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:([^/@\s]+)@")


@lru_cache(maxsize=4096)
def _secret_in(name: str, value: str) -> str:
    if _SECRET_NAME.search(name) and not _PLACE_NAME.search(name):
        return value.strip()
    return match[1] if (match := _URL_PASSWORD.search(value)) else ""


class Secrets:
    """The environment's secrets and those of added sources. A value once seen stays masked."""

    def __init__(self) -> None:
        self._sources: list[Callable[[], Iterable[str]]] = []
        self._values: tuple[str, ...] = ()
        self._starts: frozenset[str] = frozenset()
        self._environment_size = -1

    def add_source(self, source: Callable[[], Iterable[str]]) -> None:
        self._sources.append(source)

    def refresh(self) -> None:
        environment = os.environ.copy()
        found = {_secret_in(name, value) for name, value in environment.items()}
        found.update(self._values, *(source() for source in self._sources))
        values = sorted((v for v in found if len(v) >= _SHORTEST), key=lambda v: (-len(v), v))
        if tuple(values) != self._values:
            self._starts = frozenset(v[0] for v in values)
            self._values = tuple(values)
        self._environment_size = len(environment)

    def _current(self) -> tuple[str, ...]:
        if len(os.environ) != self._environment_size:
            self.refresh()
        return self._values

    def mask(self, text: str) -> str:
        present = [value for value in self._current() if value[:_PREFIX] in text]
        for value in present:
            text = text.replace(value, MASK)
        for value in present:
            first, *rests = text.split(value[:_PREFIX])
            ending = value[_PREFIX:]
            kept = (rest[len(os.path.commonprefix([rest, ending])) :] for rest in rests)  # noqa: RUF071
            text = MASK.join([first, *kept])
        return text

    def mask_all(self, value: T) -> T:
        """Mask every string in JSON-like data."""
        masked: Any = value
        if isinstance(value, str):
            masked = self.mask(value)
        elif isinstance(value, dict):
            masked = {self.mask_all(key): self.mask_all(item) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            masked = [self.mask_all(item) for item in value]
        return cast(T, masked)

    def unfinished_from(self, text: str) -> int:
        """Where an ending of `text` starts that more text could turn into a secret."""
        values = self._current()
        for start in range(max(0, len(text) - len(values[0])) if values else len(text), len(text)):
            if text[start] in self._starts:
                ending = text[start:]
                if any(value.startswith(ending) and value != ending for value in values):
                    return start
        return len(text)


class StreamMask:
    """Masks text that arrives in pieces, so a secret split between two is caught too."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        end = self._secrets.unfinished_from(text)
        if end < len(text) and not self._secrets.mask(text).endswith(text[end:]):
            end = 0  # That ending lies inside a secret, which must not be split.
        self._held = text[end:]
        return self._secrets.mask(text[:end])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._secrets.mask(held)

"""Masking the values of keys and passwords."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar, cast

from .key_shapes import last_word, mask_shapes, unfinished_run

T = TypeVar("T")
MASK = "[secret]"
_SHORTEST = 8
_PREFIX = 16  # A table or a traceback may show only the start of a key.
_CERTAIN_NAME = re.compile(r"(API_?KEY|SECRET(_\w*KEY)?|PASSWORD|PASSWD)(_?\d*)$", re.I)
_LIKELY_NAME = re.compile(r"((^|_)(KEY|PAT)|TOKEN)(_?\d*)$|API_?KEY_(?!FILE|PATH|NAME)", re.I)
_PLAIN_WORD = re.compile(r"[a-z]{1,10}")
_RANDOM = re.compile(r"(?=\S*(\d|[a-z][A-Z]|[a-z]-[a-z]+-))\S{12,4000}")
_URL_PASSWORD = re.compile(r"(://[^/@\s:]{0,200}:)([^/@\s]{1,200})@")
# Keys that are known by their look, wherever they are kept.
_KEY_STARTS = (
    "sk-",
    "sk_live_",
    "AIza",
    "AKIA",
    "hf_",
    "gsk_",
    "xai-",
    "ghp_",
    "github_pat_",
    "xoxb-",
)
_ANY_START = "|".join(_KEY_STARTS)
_KEY_SHAPE = re.compile(
    rf"(?<![\w+/-])(?:{_ANY_START})(?=[\w-]{{0,200}}\d)(?=[\w-]{{0,200}}[^\W_]{{16}})[\w-]+", re.A
)
_PARTIAL_STARTS = "|".join({start[:n] for start in _KEY_STARTS for n in range(1, len(start))})
_UNFINISHED_KEY = re.compile(rf"(?<![\w+/-])(?:(?:{_ANY_START})[\w-]*|{_PARTIAL_STARTS})\Z", re.A)
_LONGEST_KEY = 300
_PEM_START = "-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
_PRIVATE_KEY = re.compile(rf"{_PEM_START}(?:(?:\s|\\n)+[\w+/=]{{4,}})+", re.A)
_UNFINISHED_PRIVATE_KEY = re.compile(rf"{_PEM_START}[\s\w+/=\\]{{0,8000}}\Z", re.A)
_UNFINISHED_PEM = re.compile(r"-{1,5}(B[A-Z ]{0,45}-{0,5})?\Z")
_PICTURES = ("image/png", "image/jpeg")


@lru_cache(maxsize=8192)
def _kind_of_name(name: str) -> str:
    return (
        "certain" if _CERTAIN_NAME.search(name) else "likely" if _LIKELY_NAME.search(name) else ""
    )


def secret_in(name: str, value: str) -> str:
    """The secret that a variable holds, if any. `SORT_KEY=customer_id` holds none."""
    if len(value) > 4000:
        return ""
    if kind := _kind_of_name(name):
        value = value.strip()
        is_secret = (
            not _PLAIN_WORD.fullmatch(value) if kind == "certain" else _RANDOM.fullmatch(value)
        )
        return value if is_secret else ""
    match = _URL_PASSWORD.search(value) if "://" in value else None
    return match[2] if match and not _PLAIN_WORD.fullmatch(match[2]) else ""


class Secrets:
    """The environment's secrets and those of added sources. A value once seen stays masked."""

    def __init__(self) -> None:
        self._sources: list[Callable[[], Iterable[str]]] = []
        self._values: tuple[str, ...] = ()
        self._starts: frozenset[str] = frozenset()
        self._multiline = False
        self._environment_size = -1

    def add_source(self, source: Callable[[], Iterable[str]]) -> None:
        self._sources.append(source)

    def refresh(self) -> None:
        environment = os.environ.copy()
        found = {secret_in(name, value) for name, value in environment.items()}
        found.update(self._values, *(source() for source in self._sources))
        values = sorted((v for v in found if len(v) >= _SHORTEST), key=lambda v: (-len(v), v))
        if tuple(values) != self._values:
            self._starts = frozenset(v[0] for v in values)
            self._multiline = any("\n" in value for value in values)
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
        if any(start in text for start in _KEY_STARTS):
            text = _KEY_SHAPE.sub(MASK, text)
        if "://" in text:
            text = _URL_PASSWORD.sub(rf"\1{MASK}@", text)
        if "PRIVATE KEY" in text:
            text = _PRIVATE_KEY.sub(MASK, text)
        return mask_shapes(text, MASK) if len(text) >= 20 else text

    def mask_all(self, value: T) -> T:
        """Mask every string in JSON-like data."""
        masked: Any = value
        if isinstance(value, str):
            masked = value if value.startswith("data:image/") else self.mask(value)
        elif isinstance(value, dict):
            masked = {
                self.mask_all(key): item if key in _PICTURES else self.mask_all(item)
                for key, item in value.items()
            }
        elif isinstance(value, list | tuple):
            masked = [self.mask_all(item) for item in value]
        return cast(T, masked)

    def unfinished_from(self, text: str) -> int:
        """Where an ending of `text` starts that more text could turn into a secret."""
        if "PRIVATE KEY" in text and (key := _UNFINISHED_PRIVATE_KEY.search(text)):
            return key.start()
        if text.endswith("\n") and not self._multiline:
            return len(text)
        values = self._current()
        end = len(text)
        if text[-1:] != " " or "-----B" in text:
            start = max(0, end - _LONGEST_KEY)
            shaped = _UNFINISHED_KEY.search(text, start) or _UNFINISHED_PEM.search(text, start)
            end = min(shaped.start() if shaped else end, unfinished_run(text))
        for start in range(max(0, len(text) - len(values[0])) if values else end, end):
            if text[start] in self._starts:
                ending = text[start:]
                if any(value.startswith(ending) and value != ending for value in values):
                    return start
        return end


class StreamMask:
    """Masks text that arrives in pieces, so a secret split between two is caught too."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""
        self._word = ""
        """The start of a word that has gone out, as it did not yet look like a key."""

    def feed(self, piece: str) -> str:
        text, mask = self._held + piece, self._secrets.mask
        end = self._secrets.unfinished_from(text)
        if self._word and last_word(text) == text and not unfinished_run(self._word + text):
            end = 0
        if 0 < end < len(text) and not mask(text).startswith(mask(text[:end])):
            end = 0  # That ending lies inside a secret, which must not be split.
        self._held = text[end:]
        return self._release(text[:end])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._release(held)

    def _release(self, text: str) -> str:
        if not text:
            return ""
        word, whole = self._word, self._secrets.mask(self._word + text)
        self._word = last_word(whole)[-20:]
        shown = len(word) if whole.startswith(word) else whole.find(MASK)
        return whole[max(shown, 0) :]

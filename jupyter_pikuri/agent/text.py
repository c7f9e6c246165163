"""Making text fit to show or send."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-_])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_SURROGATES = re.compile(r"[\ud800-\udfff]")
_HIDDEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]"
)
_CUT_MARK = re.compile(r"\[… (\d[\d,]{0,20}) lines?, (\d[\d,]{0,20}) bytes? cut …\]".encode())


def encodable(text: str) -> str:
    """Replace lone surrogates, which no provider or notebook file accepts."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def without_escapes(text: str) -> str:
    return encodable(_CONTROLS.sub("", _ESCAPES.sub("", text)))


def as_displayed(text: str) -> str:
    """What a terminal would leave on screen: no colours, and each progress line's last state."""
    text = without_escapes(text)
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def reveal_hidden(code: str) -> str:
    """Spell out the characters that could make code read differently from how it runs."""
    code = code.replace("\r\n", "\n")
    return encodable(_HIDDEN.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", code))


def one_line(text: str, limit: int) -> str:
    line = " ".join(without_escapes(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    known = sorted(known) if isinstance(known, set) else list(known)
    close = difflib.get_close_matches(word, known, 1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known) or 'none'}."


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def cut_mark(lines: int, size: int) -> str:
    return f"[… {count(lines, 'line')}, {count(size, 'byte')} cut …]"


def clip_bytes(text: str, max_bytes: int) -> str:
    return clip(text, 2 * max_bytes, max_bytes)


def clip(text: str, max_lines: int, max_bytes: int) -> str:
    """Keep the head and the tail within both limits, and mark the cut."""
    data = encodable(text).encode()
    if len(data) <= max_bytes and data.count(b"\n") < max_lines:
        return data.decode()
    lines, size = max_lines // 2, max_bytes // 2
    head = b"\n".join(data[:size].split(b"\n")[:lines])
    tail = b"\n".join(data[max(len(head), len(data) - size) :].split(b"\n")[-lines:])
    cut = data[len(head) : len(data) - len(tail)]
    breaks = max(cut.count(b"\n") - 1, 0)
    earlier = [[int(n.replace(b",", b"")) for n in found] for found in _CUT_MARK.findall(cut)]
    mark = cut_mark(*map(sum, zip([breaks, len(cut)], *earlier, strict=True)))
    return f"{head.decode(errors='ignore')}\n{mark}\n{tail.decode(errors='ignore')}"

"""A short repr that runs no code of the value's own."""

from __future__ import annotations

import datetime
import decimal
import pathlib
from itertools import islice
from typing import Any

_PLAIN = {
    *(bool, float, complex, range, type(None), decimal.Decimal, pathlib.PosixPath),
    *(pathlib.WindowsPath, datetime.date, datetime.timedelta),
}
_LIBRARY_SCALARS = {
    *("pandas.Timestamp", "pandas.Timedelta", "pandas.Period", "pandas.Interval"),
    *("pandas.NAType", "pandas.NaTType", "datetime.datetime", "datetime.time"),
}
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}"}
_ITEMS = 10


def library_name(kind: type) -> str:
    """Such as `pandas.DataFrame`, wherever in its library the class is defined."""
    return f"{str(kind.__module__).partition('.')[0].lstrip('_')}.{kind.__name__}"


def safe_repr(value: Any, width: int = 80, depth: int = 2) -> str:
    kind = type(value)
    if kind is str or kind is bytes:
        return repr(value[:width]) + ("…" if len(value) > width else "")
    if kind is int:
        return repr(value) if value.bit_length() < 256 else "<a huge int>"
    if kind in _PLAIN:
        return repr(value)
    if library_name(kind) in _LIBRARY_SCALARS:
        return str(value)
    if kind.__module__ == "numpy" and any(base.__name__ == "generic" for base in kind.__mro__):
        return safe_repr(value.item(), width) if value.dtype.kind in "OSUV" else str(value)
    if kind not in _BRACKETS or not depth:
        return f"<{kind.__name__}>"
    shown = [safe_repr(item, width, depth - 1) for item in islice(value, _ITEMS)]
    if kind is dict:
        values = (safe_repr(item, width, depth - 1) for item in value.values())
        shown = [f"{key}: {item}" for key, item in zip(shown, values, strict=False)]
    opening, closing = tuple(_BRACKETS[kind])
    return opening + ", ".join(shown + (["…"] if len(value) > _ITEMS else [])) + closing

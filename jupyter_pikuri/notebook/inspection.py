"""A closer look at one variable: its whole schema and a few values, still running none of it."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from ..agent.text import one_line
from .safe_repr import library_name, safe_repr
from .summaries import summarize

DETAILED_COLUMNS = 300
_ROWS, _WIDTH = 5, 30
_FIRST_ROWS: dict[str, Callable[[Any], Iterable[Iterable[Any]]]] = {
    "pandas.DataFrame": lambda frame: frame.iloc[:_ROWS, :_WIDTH].itertuples(name=None),
    "pandas.Series": lambda series: series.iloc[:_ROWS].items(),
    "pandas.Index": lambda index: zip(index[:_ROWS]),
    "polars.DataFrame": lambda frame: frame[:_ROWS, :_WIDTH].rows(),
    "polars.Series": lambda series: zip(series.head(_ROWS)),
    "pyarrow.Table": lambda table: (row.values() for row in table.slice(0, _ROWS).to_pylist()),
    "numpy.ndarray": lambda array: [array.flat[:_WIDTH]],
}


def details(value: Any) -> str:
    summary = summarize(value, DETAILED_COLUMNS)
    for base in type(value).__mro__:
        if first_rows := _FIRST_ROWS.get(library_name(base)):
            rows = (islice(row, _WIDTH + 1) for row in first_rows(value))
            lines = [" | ".join(safe_repr(cell, 60, 1) for cell in row) for row in rows]
            heading = "First rows, index first:" if "pandas" in base.__module__ else "It starts:"
            return "\n".join([summary, heading, *lines])
    if type(value) is types.FunctionType:
        return f"{summary}\n{one_line(inspect.getdoc(value) or '', 1000)}".rstrip()
    shown = safe_repr(value, 2000 if type(value) is str else 100, 3)
    if shown != f"<{type(value).__name__}>":
        return f"{summary}\n{shown}"
    slot = inspect.getattr_static(value, "__dict__", None)
    if type(slot) in (types.GetSetDescriptorType, types.MemberDescriptorType):
        attributes = object.__getattribute__(value, "__dict__").items()
        public = ((name, item) for name, item in attributes if not str(name).startswith("_"))
        return "\n".join([summary, *(f".{n}: {summarize(v, 10)}" for n, v in islice(public, 50))])
    return summary

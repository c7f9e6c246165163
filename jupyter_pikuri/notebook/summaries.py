"""What a variable is, from its metadata alone: no values, no scans, no imports."""

from __future__ import annotations

import re
import threading
import types
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

from ..agent.text import one_line
from .safe_repr import library_name, safe_repr

Describe = Callable[[Any, int], str]
"""Takes the value, and how many columns to list."""
COLUMNS = 40
_ENUM_MEMBERS = re.compile(r"\b(Enum|ENUM)\(.*", re.S)
_PLAN_SECONDS = 0.25
_slow_plans: WeakValueDictionary[int, Any] = WeakValueDictionary()
_by_name: dict[str, Describe] = {}
_by_class: dict[type, Describe] = {}


def register_summary(kind: type | str, describe: Callable[[Any], str]) -> None:
    """Tell the model `describe(value)` for variables of this class or its subclasses.

    Name the class as `"library.Class"` to avoid importing it. It runs in every turn, so keep it
    quick, and leave out values that the model should not get unasked.
    """

    def bounded(value: Any, columns: int) -> str:
        return one_line(str(describe(value)), 25 * columns)

    if isinstance(kind, str):
        _by_name[f"{kind.partition('.')[0]}.{kind.rpartition('.')[2]}"] = bounded
    else:
        _by_class[kind] = bounded


def describer(kind: type) -> Describe | None:
    for base in kind.__mro__:
        if found := _by_class.get(base) or _by_name.get(library_name(base)):
            return found
    return None


def summarize(value: Any, columns: int = COLUMNS) -> str:
    kind = type(value)
    name = kind.__name__ if kind.__module__ in ("builtins", "__main__") else library_name(kind)
    try:
        if describe := describer(kind):
            return f"{name} {describe(value, columns)}"
    except Exception:
        return name  # Such as a closed connection.
    if kind in (list, tuple, set, frozenset, dict):
        items = value.values() if kind is dict else value
        kinds = sorted({type(item).__name__ for item in islice(items, 20)})
        return f"{name} of {len(value):,} {'|'.join(kinds[:4])}".rstrip()
    if kind is types.FunctionType:
        code = value.__code__
        names = ", ".join(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        module = value.__module__
        return f"function({names})" + (
            f" from {module}" if module not in (None, "__main__") else ""
        )
    return "class" if issubclass(kind, type) else name


def _dtype(dtype: object) -> str:
    return one_line(_ENUM_MEMBERS.sub(r"\1", str(dtype)), 60)  # An enum's members are values.


def _columns(pairs: Iterable[tuple[object, object]], total: int, limit: int) -> str:
    listed = [f"{safe_repr(name, 120)}: {_dtype(dtype)}" for name, dtype in islice(pairs, limit)]
    return "{" + ", ".join(listed + ([f"… {total - limit:,} more"] if total > limit else [])) + "}"


def _describes(*names: str) -> Callable[[Describe], Describe]:
    def register(describe: Describe) -> Describe:
        _by_name.update(dict.fromkeys(names, describe))
        return describe

    return register


def _pandas_index(index: Any) -> str:
    if type(index).__name__ == "RangeIndex" and index.name is None:
        return ""
    if index.names == [None]:
        return f" index {_dtype(index.dtype)}"
    dtypes = list(index.dtypes) if index.nlevels > 1 else [index.dtype]
    return f" index {_columns(zip(index.names, dtypes, strict=True), index.nlevels, COLUMNS)}"


@_describes("pandas.DataFrame")
def _pandas_frame(frame: Any, limit: int) -> str:
    rows, width = frame.shape
    listed = _columns(zip(frame.columns[:limit], frame.dtypes, strict=False), width, limit)
    return f"{rows} rows x {width} {listed}{_pandas_index(frame.index)}"


@_describes("pandas.Series")
def _pandas_series(series: Any, limit: int) -> str:
    # One row of a frame has the frame's columns for its index, and a value for its name.
    may_be_a_row = series.index.names == [None] and series.index.dtype.kind == "O"
    listed = _columns([(None if may_be_a_row else series.name, series.dtype)], 1, limit)
    return f"{len(series)} rows {listed}{_pandas_index(series.index)}"


@_describes("pandas.Index", "polars.Series")
def _column(column: Any, limit: int) -> str:
    return f"{len(column)} rows {_columns([(column.name, column.dtype)], 1, limit)}"


@_describes("polars.DataFrame")
def _polars_frame(frame: Any, limit: int) -> str:
    listed = _columns(zip(frame.columns, frame.dtypes, strict=True), frame.width, limit)
    return f"{frame.height} rows x {frame.width} {listed}"


@_describes("polars.LazyFrame")
def _polars_plan(frame: Any, limit: int) -> str:
    # A plan may have to read a whole file, or the network, to learn its own schema.
    if id(frame) not in _slow_plans:
        schemas: list[Any] = []

        def resolve(plan: Any) -> None:
            with suppress(Exception):
                schemas.append(plan.collect_schema())

        worker = threading.Thread(target=resolve, args=[frame.clone()], daemon=True)
        worker.start()
        worker.join(_PLAN_SECONDS)
        if schemas:
            return f"(lazy) {_columns(schemas[0].items(), len(schemas[0]), limit)}"
        _slow_plans[id(frame)] = frame
    return "(lazy, schema not resolved)"


@_describes("numpy.ndarray")
def _array(array: Any, limit: int) -> str:
    return f"shape {array.shape} {one_line(str(array.dtype), 25 * limit)}"


def _arrow_schema(schema: Any, limit: int) -> str:
    return _columns(((field.name, field.type) for field in schema), len(schema), limit)


@_describes("pyarrow.Table", "pyarrow.RecordBatch")
def _arrow_table(table: Any, limit: int) -> str:
    return f"{table.num_rows} rows x {table.num_columns} {_arrow_schema(table.schema, limit)}"


@_describes("pyarrow.Dataset", "pyarrow.RecordBatchReader")
def _arrow_source(source: Any, limit: int) -> str:
    return f"(lazy) {_arrow_schema(source.schema, limit)}"


@_describes("pyarrow.Array", "pyarrow.ChunkedArray")
def _arrow_array(array: Any, limit: int) -> str:
    return f"{len(array)} rows {_dtype(array.type)}"


@_describes("xarray.DataArray")
def _xarray_array(array: Any, limit: int) -> str:
    return f"dims {_columns(array.sizes.items(), array.ndim, limit)} {_dtype(array.dtype)}"


@_describes("xarray.Dataset")
def _xarray_dataset(dataset: Any, limit: int) -> str:
    variables = (
        (name, f"{variable.dtype}[{', '.join(map(str, variable.dims))}]")
        for name, variable in dataset.variables.items()
    )
    dims = _columns(dataset.sizes.items(), len(dataset.sizes), limit)
    return f"dims {dims} variables {_columns(variables, len(dataset.variables), limit)}"


@_describes("duckdb.DuckDBPyRelation")
def _duckdb_relation(relation: Any, limit: int) -> str:
    names = relation.columns  # Its `shape` would run the query.
    return f"(lazy) {_columns(zip(names, relation.types, strict=True), len(names), limit)}"


@_describes("duckdb.DuckDBPyConnection")
def _duckdb_connection(connection: Any, limit: int) -> str:
    # On a cursor of its own: a query on the connection would discard a result that is being read.
    with connection.cursor() as cursor:
        tables = cursor.execute(
            "select if(schema_name = 'main', '', schema_name || '.') || table_name,"
            " list(column_name order by column_index),"
            " list(data_type order by column_index) from duckdb_columns()"
            " where not internal and database_name = current_database() group by all order by 1"
        ).fetchall()
    most = max(limit // 4, 1)
    listed = [
        f"{safe_repr(table)} {_columns(zip(names, dtypes, strict=True), len(names), limit // 2)}"
        for table, names, dtypes in tables[:most]
    ]
    listed += [f"… {len(tables) - most:,} more"] if len(tables) > most else []
    return f"with tables {', '.join(listed) or 'none'} (temporary ones not listed)"

"""Short digests of values, files and outputs, alike in every kernel and on every machine."""

from __future__ import annotations

import hashlib
import inspect
import io
import os
import re
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from ..agent.outputs import Output, output_text
from ..agent.result import TurnResult
from ..agent.text import as_displayed
from ..agent.tool import Tool
from ..notebook.safe_repr import library_name, safe_repr
from ..notebook.summaries import summarize

PARTIAL = "~"
"""Starts a digest of the schema alone, for a value whose content cannot be digested."""
MAX_BYTES = 256 * 2**20
MAX_SLOW_CELLS = 2_000_000
"""Of strings, and of formats that must be written out to be digested."""
_NEARBY = 3
_MAX_OBJECTS = 300_000
_VOLATILE = re.compile(
    r"\b0x[0-9a-fA-F]{6,}\b|^(CPU times|Wall time):.*|^.* per loop \(mean .*"
    r"|(\b(?:took|elapsed|time:?|in|after) )\d[\d.]* ?(?:[nµμum]?s|sec|seconds)\b"
    r"|\[\d+:\d\d<[^\]\n]*\]",
    re.M | re.I,
)


class _Undigestable(Exception):
    pass


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def source_digest(source: str) -> str:
    return text_digest(source.replace("\r\n", "\n").strip())


def outputs_digest(outputs: Sequence[Output]) -> str:
    """Two halves: of the text, and of its words in any order, since sets print in any order."""
    printed = "".join(o["text"] for o in outputs if o.get("name") == "stdout")
    shown = [output_text(o) for o in outputs if "data" in o]
    errors = [o["ename"] for o in outputs if o["output_type"] == "error"]
    text = _VOLATILE.sub("", as_displayed("\n".join([printed, *shown, *errors])))
    words = re.findall(r"[\w.+-]+", text)
    return text_digest(" ".join(text.split()))[:12] + text_digest(" ".join(sorted(words)))[:8]


def same_words(one: str, other: str) -> bool:
    return one[12:] == other[12:]


def file_digest(path: str) -> str | None:
    """None if there is no such file."""
    try:
        if not os.path.isfile(path):
            return None
        if (size := os.path.getsize(path)) > MAX_BYTES:
            return PARTIAL + text_digest(str(size))
        digest = hashlib.sha256()
        # As text, because Git gives a colleague on Windows other line ends.
        with open(path, encoding="latin-1") as file:
            while block := file.read(2**20):
                digest.update(block.encode("latin-1"))
        return digest.hexdigest()[:16]
    except (OSError, ValueError):
        return None


def value_digest(value: object, namespace: Mapping[str, object]) -> str:
    try:
        return _Walk(namespace).digest(value)
    except Exception:
        return PARTIAL + text_digest(summarize(value))


class _Walk:
    def __init__(self, namespace: Mapping[str, object]) -> None:
        self._namespace = namespace
        self._functions: set[int] = set()
        self._objects = self._bytes = 0

    def digest(self, value: object, whole: bool = True) -> str:
        digest = hashlib.sha256()
        for part in self._parts(value, whole):
            data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
            self._bytes += len(data)
            if self._bytes > MAX_BYTES:
                raise _Undigestable
            digest.update(b"%d:" % len(data))
            digest.update(data)
        return digest.hexdigest()[:16]

    def _parts(self, value: Any, may_name_a_file: bool = False) -> Iterator[Any]:
        self._objects += 1
        kind = type(value)
        if self._objects > _MAX_OBJECTS:
            raise _Undigestable
        if issubclass(kind, PurePath) or (kind is str and may_name_a_file):
            yield _portable(str(value))
            if (content := file_digest(str(value))) and content.startswith(PARTIAL):
                raise _Undigestable
            yield content or ""
        elif kind in (str, bytes, bytearray):
            yield from (kind.__name__, value)
        elif issubclass(kind, list | tuple | dict):
            yield f"{kind.__name__} {len(value)}"
            for item in value.items() if issubclass(kind, dict) else value:
                yield from self._parts(item)
        elif kind in (set, frozenset):
            yield from sorted(self.digest(item, whole=False) for item in value)
        elif kind is int:
            yield hex(value)
        elif not (shown := safe_repr(value, sys.maxsize, 0)).startswith("<") or shown == "<NA>":
            yield shown
        else:
            yield from self._object_parts(value, kind)

    def _object_parts(self, value: Any, kind: type) -> Iterator[Any]:
        names = {library_name(base) for base in kind.__mro__}
        if kind is TurnResult:
            yield value.text
        elif kind is Tool:
            yield from self._parts(value.function)
        elif kind is types.ModuleType:
            yield value.__name__
        elif kind is types.FunctionType and value.__module__ == "__main__":
            yield from self._function_parts(value)
        elif inspect.isroutine(value) and not inspect.ismethod(value):
            yield f"{value.__module__}.{value.__qualname__}"
        elif issubclass(kind, type):
            yield value.__qualname__
            members = vars(value).values() if value.__module__ == "__main__" else ()
            yield from self._parts([m for m in members if type(m) is types.FunctionType])
        elif names & {"pandas.DataFrame", "pandas.Series", "pandas.Index"}:
            yield from self._pandas_parts(value)
        elif "numpy.ndarray" in names and "numpy.MaskedArray" not in names:
            yield f"{value.shape} {value.dtype}"
            if value.nbytes > MAX_BYTES:
                raise _Undigestable
            yield from self._parts(value.tolist() if value.dtype.hasobject else value.tobytes())
        elif names & {"polars.DataFrame", "polars.Series"}:
            frame = value.to_frame() if "polars.Series" in names else value
            _within_slow_limit(frame.height * frame.width)
            yield from (str(frame.columns), frame.write_json())
        elif "pyarrow.Table" in names:
            _within_slow_limit(value.num_rows * value.num_columns)
            sink = io.BytesIO()
            with sys.modules["pyarrow"].ipc.new_stream(sink, value.schema) as writer:
                writer.write_table(value.combine_chunks())
            yield sink.getvalue()
        elif kind.__module__ == "__main__" or kind is types.SimpleNamespace:
            yield from self._parts([kind, vars(value)])
        else:
            raise _Undigestable

    def _function_parts(self, function: types.FunctionType) -> Iterator[Any]:
        """Its source, and the user's variables that it reads."""
        if id(function) not in self._functions:
            self._functions.add(id(function))
            source = inspect.getsource(function)
            names = sorted(set(re.findall(r"\w+", source)) & global_names(function.__code__))
            yield source
            for name in names:
                yield from self._parts(self._namespace.get(name), may_name_a_file=True)

    def _pandas_parts(self, value: Any) -> Iterator[Any]:
        frame = value if value.ndim == 2 else value.to_frame()
        _within_slow_limit(len(frame) * sum(dtype.kind == "O" for dtype in frame.dtypes))
        if 8 * frame.size > MAX_BYTES:
            raise _Undigestable
        pandas, index = sys.modules["pandas"], frame.index
        yield from self._parts([list(frame.columns), list(index.names)])
        is_default = index.dtype.kind == "i" and index.equals(pandas.RangeIndex(len(index)))
        for column in [*([] if is_default else [index]), *(c for _, c in frame.items())]:
            plain = (
                type(column.dtype).__module__.startswith("numpy") and column.dtype.kind in "biuf"
            )
            # Numbers go in as they are, which takes a quarter of the time.
            values = column if plain else pandas.util.hash_pandas_object(column, index=False)
            yield from (str(values.dtype), values.to_numpy().tobytes())


def _portable(path: str) -> str:
    """A clone is in another folder, but keeps its parts at the same distance."""
    if len(path) < 4096 and os.path.isabs(path):
        with suppress(ValueError):
            relative = os.path.relpath(path)
            if relative.count("..") <= _NEARBY and len(os.path.commonpath([path, os.getcwd()])) > 1:
                return PurePath(relative).as_posix()
    return path


def _within_slow_limit(cells: int) -> None:
    if cells > MAX_SLOW_CELLS:
        raise _Undigestable


def global_names(code: types.CodeType) -> set[str]:
    inner = (global_names(c) for c in code.co_consts if isinstance(c, types.CodeType))
    return set(code.co_names).union(*inner)

"""Values on their way into a worker. Only text and JSON ever come back."""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..agent.tool import ToolError

MOST_BYTES = 2**30
_DATA = frozenset(
    "builtins collections datetime decimal fractions numpy pandas polars pyarrow".split()
)


def _arrow_keeps(frame: Any) -> bool:
    """Arrow turns labels into text, and changes what is in object and most extension columns."""
    dtypes = [*frame.dtypes, frame.index.dtype]
    plain = all(each.kind in "biufM" or each.name in ("str", "string") for each in dtypes)
    labels = frame.columns
    named = labels.is_unique and labels.name is None and all(type(each) is str for each in labels)
    simple_index = not getattr(frame.index, "freq", None) and type(frame.index.name) in (
        str,
        type(None),
    )
    return bool(plain and named and len(labels) and simple_index and find_spec("pyarrow"))


def encode(value: Any) -> bytes:
    """A line that gives the kind and the size, then the value."""
    kind = type(value)
    if (kind.__module__.partition(".")[0], kind.__name__) == (
        "pandas",
        "DataFrame",
    ) and _arrow_keeps(value):
        arrow, file = import_module("pyarrow"), io.BytesIO()
        table = arrow.Table.from_pandas(value)
        with arrow.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
        return b"arrow %d\n%b" % (file.tell(), file.getvalue())
    return b"pickle %d\n%b" % (len(data := pickle.dumps(value, pickle.HIGHEST_PROTOCOL)), data)


def _least_size(value: Any) -> int:
    if type(value).__module__.startswith("pandas") and type(value).__name__ == "DataFrame":
        return int(value.memory_usage().sum())
    return int(
        value.estimated_size() if hasattr(value, "estimated_size") else getattr(value, "nbytes", 0)
    )


def encode_variables(variables: Mapping[str, object]) -> dict[str, bytes]:
    encoded: dict[str, bytes] = {}
    too_large = ToolError(f"The variables are over {MOST_BYTES >> 30} GiB. Use run_python.")
    for name, value in variables.items():
        refusal = (
            f"`{name}` cannot be copied to the sandbox, which takes frames, arrays and plain data."
        )
        if type(value).__module__.partition(".")[0] not in _DATA or callable(value):
            raise ToolError(refusal)
        if _least_size(value) + sum(map(len, encoded.values())) > MOST_BYTES:
            raise too_large
        try:
            encoded[name] = encode(value)
        except Exception:
            raise ToolError(refusal) from None
    if sum(map(len, encoded.values())) > MOST_BYTES:
        raise too_large
    return encoded

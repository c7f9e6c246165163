import copy
import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_pikuri.replay.digests import PARTIAL, value_digest
from jupyter_pikuri.replay.record import Record, RecordedCall, RecordedReply, RecordedTurn

SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
)


@given(VALUES, VALUES)
def test_plain_values_have_one_digest_each(one, other):
    assert value_digest(one, {}) == value_digest(copy.deepcopy(one), {})
    assert (value_digest(one, {}) == value_digest(other, {})) == (repr(one) == repr(other))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: pd.DataFrame({"a": [*range(1000), x], "b": "text"}),
        lambda x: pd.DataFrame({"a": [1]}, index=[x]),
        lambda x: pd.DataFrame({f"c{x}": [1]}),
        lambda x: pd.Series(["a", f"b{x}"], dtype="category"),
        lambda x: pd.Series([0.1, 1 + x * 1e-12]),
        lambda x: pd.DataFrame({"a": [1, None]}, index=[["p", "q"], [3, x]], dtype="Int64"),
        lambda x: pd.Series(pd.to_datetime([f"2024-01-0{x}"], utc=True)),
        lambda x: pl.DataFrame({"a": [[1], [x]]}),
        lambda x: pl.Series([0.5, 1 + x * 1e-12]),
        lambda x: pa.table({"a": [1, x]}),
        lambda x: np.arange(6).reshape(x, -1),
        lambda x: {"nested": [np.float32(x), {x, 9}, datetime.date(2024, 1, x)]},
    ],
)
def test_one_changed_value_changes_the_digest(make):
    first, again, changed = (value_digest(make(x), {}) for x in (1, 1, 2))
    assert first == again != changed and not first.startswith(PARTIAL)


def test_what_is_too_large_is_compared_by_shape_alone():
    huge, longer = (np.broadcast_to(0.0, (rows, 1000)) for rows in (10**6, 10**6 + 1))
    assert value_digest(huge, {}).startswith(PARTIAL) and value_digest(huge, {}) != value_digest(
        longer, {}
    )


@given(st.text(), st.dictionaries(st.text(max_size=6), VALUES, max_size=3), st.text())
def test_a_record_reads_back_as_written(prompt, arguments, answer):
    replies = [
        RecordedReply("", [RecordedCall("", arguments, "ok")], [prompt]),
        RecordedReply(answer),
    ]
    record = Record([RecordedTurn("id", "cell", f"P{prompt}", {}, replies=replies)])
    assert Record._parse(record.dumps().encode(), "record") == record


def test_digests_of_format_1_stay_as_they_are():
    """Another value here would outdate every record that users have."""
    frame = pd.DataFrame({"n": [1, 2], "x": [0.5, None], "s": ["a", "b"]}, index=[4, 7])
    values = [frame, np.arange(3, dtype="int64"), {"a": [1, 2.5, None, "é"]}]
    assert [value_digest(value, {}) for value in values] == [
        "c5a5c881c9c1330a",
        "17ce4b085609ba91",
        "ffab0284774b8824",
    ]

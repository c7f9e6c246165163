"""What the model is told of the notebook."""

import datetime
import tracemalloc

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from support.provider import Fail, call, cell

from jupyter_pikuri import register_summary
from jupyter_pikuri.notebook.inspection import details
from jupyter_pikuri.notebook.summaries import summarize
from jupyter_pikuri.notebook.variables import KnownVariables

DATA = {"name": ["Adelie", "Gentoo"], "mass": [3750, 5000]}


class Touchy:
    def __repr__(self):
        raise SystemExit("repr")

    __str__ = __len__ = __bool__ = __repr__

    def __getattr__(self, name):
        raise SystemExit(name)


def explode(*args):
    raise SystemExit("computed")


def database():
    connection = duckdb.connect()
    connection.execute("create table birds as select 'Adelie'::enum('Adelie') as name")
    return connection


@pytest.mark.parametrize(
    ("make", "summary"),
    [
        (lambda: pd.DataFrame(DATA), "pandas.DataFrame 2 rows x 2 {'name': str, 'mass': int64}"),
        (
            lambda: pd.DataFrame(DATA).astype({"name": "category"}).set_index("name")["mass"],
            "pandas.Series 2 rows {'mass': int64} index {'name': category}",
        ),
        (
            lambda: pl.DataFrame(DATA).cast({"name": pl.Enum(DATA["name"])}),
            "polars.DataFrame 2 rows x 2 {'name': Enum, 'mass': Int64}",
        ),
        (
            lambda: pl.LazyFrame(DATA).map_batches(explode),
            "polars.LazyFrame (lazy) {'name': String, 'mass': Int64}",
        ),
        (lambda: np.zeros((2, 3)), "numpy.ndarray shape (2, 3) float64"),
        (lambda: pa.table(DATA), "pyarrow.Table 2 rows x 2 {'name': string, 'mass': int64}"),
        (
            lambda: xr.Dataset({"mass": ("bird", DATA["mass"])}),
            "xarray.Dataset dims {'bird': 2} variables {'mass': int64[bird]}",
        ),
        (
            lambda: duckdb.sql("select error('computed')::int as n"),
            "duckdb.DuckDBPyRelation (lazy) {'n': INTEGER}",
        ),
        (
            database,
            "duckdb.DuckDBPyConnection with tables 'birds' {'name': ENUM} (temporary ones not listed)",
        ),
        (lambda: "Adelie", "str"),
        (lambda: [Touchy(), 1], "list of 2 Touchy|int"),
        (lambda: pd.DataFrame({7: [Touchy()]}), "pandas.DataFrame 1 rows x 1 {7: object}"),
        (Touchy, "test_context.Touchy"),
    ],
)
def test_summaries_hold_no_values_and_run_no_code(make, summary):
    value = make()
    assert summarize(value) == summary
    assert details(value).startswith(summary)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (pd.DataFrame(DATA), "1 | 'Gentoo' | 5000"),
        (pl.DataFrame(DATA), "'Gentoo' | 5000"),
        (pa.table(DATA), "'Gentoo' | 5000"),
        (np.arange(3), "0 | 1 | 2"),
        (
            {"a": [datetime.date(2024, 1, 2), Touchy()]},
            "{'a': [datetime.date(2024, 1, 2), <Touchy>]}",
        ),
    ],
)
def test_inspection_shows_first_values(value, shown):
    assert details(value).splitlines()[-1] == shown


def test_describing_a_connection_keeps_its_pending_result():
    connection = database()
    connection.execute("select * from range(3)")
    summarize(connection)
    assert connection.fetchall() == [(0,), (1,), (2,)]


def test_a_large_frame_is_not_copied():
    frame = pd.DataFrame(np.zeros((1_000_000, 5)))
    tracemalloc.start()
    details(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_users_register_their_own_types():
    class Graph:
        pass

    class Tree(Graph):
        pass

    register_summary(Graph, lambda graph: "with 3\nnodes")
    assert summarize(Tree()) == "test_context.Tree with 3 nodes"


def test_many_variables_stay_bounded_with_the_relevant_first():
    wide = pd.DataFrame(columns=[f"c{n}" for n in range(5000)])
    variables = {"wide": wide} | {f"v{n}": n for n in range(5000)}
    known = KnownVariables()
    text = known.changes(variables, "What is v17?")
    assert text.startswith("v17: int\nwide: pandas.DataFrame 0 rows x 5000") and len(text) < 6500
    assert text.endswith("(4,800 more variables are not listed)")
    assert known.changes(variables, "And now?") == ""


def test_the_live_schema_then_only_what_changed(kernel, provider):
    provider.will(lambda request: "Hi")
    kernel.do("import pandas as pd\ndf = pd.DataFrame({'old': ['Adelie']})\nn = 1\ngone = 2")
    kernel.do("df.rename(columns={'old': 'new'}, inplace=True)")
    kernel.do("%%agent\nOne")
    kernel.do("%%agent\nTwo")
    kernel.do("df['more'] = 1.5\ndel gone")
    kernel.do("%%agent\nThree")
    assert [request.last for request in provider.requests] == [
        "<notebook>\nInstalled data libraries: pandas, polars, numpy, duckdb, matplotlib\nVariables:\nImported: pandas as pd\n"
        "df: pandas.DataFrame 1 rows x 1 {'new': str}\ngone: int\nn: int\n</notebook>\n\nOne",
        "Two",
        "<notebook>\nChanged variables:\n"
        "df: pandas.DataFrame 1 rows x 2 {'new': str, 'more': float64}\nGone: gone\n"
        "</notebook>\n\nThree",
    ]


def test_a_refused_request_does_not_count_as_told(kernel, provider):
    provider.will(Fail(401), "Hi")
    kernel.do("n = 1")
    kernel.run("%%agent\nOne")
    kernel.do("%%agent\nOne")
    assert provider.requests[0].body == provider.requests[1].body


def test_no_data_library_is_imported(new_kernel, provider):
    provider.will(call("inspect", name="n"), call("run_python", code="n"), "Hi")
    kernel = new_kernel(PIKURI_APPROVE="all")
    kernel.do("import sys; n = 1")
    kernel.do("%%agent\nHi")
    heavy = "{'pandas', 'polars', 'numpy', 'pyarrow', 'litellm', 'nbformat', 'httpx'}"
    assert kernel.value(f"list({heavy} & set(sys.modules))") == []


def test_mentions_attach_variables_and_files(kernel, provider):
    provider.will(lambda request: "Hi")
    (kernel.folder / "my sales.csv").write_bytes("\ufeffrégion;total\r\nNord;5\r\n".encode())
    (kernel.folder / ".env").write_text("PLAIN=private")
    kernel.do("import pandas as pd; wide = pd.DataFrame(columns=[f'c{n}' for n in range(100)])")
    kernel.do("%%agent\nHi")
    kernel.do('%%agent\nSee @wide, @"my sales.csv", @.env and @nothing. Mail me@wide.')
    first, second = (request.last for request in provider.requests)
    assert "'c99'" not in first and "'c99'" in second
    assert "File 'my sales.csv': 26 bytes, first line 'région;total'" in second
    assert "File '.env': 13 bytes\n" in second and "Nord" not in second


def test_inspect_takes_only_a_name(kernel, provider):
    provider.will(call("inspect", name="hits.append(1)"), call("inspect", name="nope"), "Hi")
    kernel.do("hits = []")
    kernel.do("%%agent\nHi")
    assert "not a name" in provider.requests[1].last and "no variable" in provider.requests[2].last
    assert kernel.value("hits") == []


def test_fix_acts_on_the_latest_error(kernel, provider):
    assert "no error" in kernel.do("%agent fix").printed
    kernel.run("import json\ndef load():\n    return json.loads('{')\nload()")
    provider.will(Fail(401), cell("fixed = True"), "Fixed", "Hi")
    kernel.run("%%agent\nThis failure is not the user's error")
    kernel.do("%agent fix Keep the function")
    told = provider.requests[1].last
    assert "def load():" in told and "line 3, in load: return json.loads('{')" in told
    assert "raised in json/decoder.py" in told and "\x1b" not in told
    assert told.endswith("Fix the latest error. Keep the function")
    kernel.do("%%agent\nThanks")
    assert provider.requests[-1].last == "Thanks"


def test_an_error_from_before_loading_is_known_and_a_good_rerun_clears_it(new_kernel, provider):
    kernel = new_kernel(load=False)
    kernel.run("print(missing)")
    kernel.do("%load_ext jupyter_pikuri")
    assert "print(missing)\n```" in kernel.do("%agent context").printed
    kernel.run("print(missing)")
    kernel.do("missing = 1")
    kernel.do("print(missing)")
    assert "no error" in kernel.do("%agent fix").printed

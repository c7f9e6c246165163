"""`run_python` and inline `insert_cell` in real kernels."""

import base64
import io

import pytest
from PIL import Image
from support.provider import cell, python


def results(kernel, provider, *replies, flags=""):
    """What the model is told after each of its calls."""
    provider.will(*replies, "Done")
    ran = kernel.do(f"%%agent {flags}\nGo")
    assert ran.of_type("stream", "execute_result", "error") == [] and ran.reply["payload"] == []
    return [request.last for request in provider.requests[-len(replies) :]]


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("print('a'); 1 + 1", "a\n2"),
        ("1 + 1;", "(no output)"),
        ("import asyncio\nawait asyncio.sleep(0.01)\n'awaited'", "'awaited'"),
        ("import asyncio\nasync def f(): return 3\nawait asyncio.wait_for(f(), 5)", "3"),
        ("!echo from a shell", "from a shell"),
        ("%time 5", "5"),
        ("len?", "Return the number of items"),
        ("import ctypes; ctypes.CDLL(None).printf(b'from C');", "from C"),
        ("import os; os.system('echo child >&2');", "child"),
        ("import logging; logging.warning('logged')", "logged"),
        ("print('\\x1b[31mred\\x1b[0m 10%\\rdone')", "done"),
        (
            "import multiprocessing as m; p = m.Process(target=print, args=['fork']); p.start(); p.join()",
            "fork",
        ),
        ("h = display('old', display_id=True); h.update('new')", "'new'"),
        ("!exit 3", "Error: (no output)\n[A shell command ended with status 3.]"),
        ("from IPython.display import HTML; HTML('<table><tr><td>a<td>42</td></table>')", "42"),
        ("from IPython.display import JSON; JSON({'a': 42})", '{"a": 42}'),
        ("exit()", "does nothing here"),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        ("def f(:", "SyntaxError"),
        ("%no_such_magic", "UsageError"),
        ("class A:\n    def __repr__(self): raise ValueError('bad repr')\nA()", "bad repr"),
        ("import no_such_package", "%pip install"),
        ("print('\\ud800')", "\ufffd"),
    ],
)
def test_what_code_can_do(code, told, each_kernel, provider):
    (result,) = results(each_kernel, provider, python(code))
    assert told in result and "\x1b" not in result
    assert each_kernel.do("print('still here'); 7").of_type("execute_result")[0]["data"] == {
        "text/plain": "7"
    }


def test_tracebacks_are_short(kernel, provider):
    code = "import pandas as pd\ndef pick(f):\n    return f['b']\npick(pd.DataFrame({'a': [1]}))"
    lines = results(kernel, provider, python(code))[0].splitlines()
    assert lines[:2] == [
        "Error: line 4: pick(pd.DataFrame({'a': [1]}))",
        "line 3, in pick: return f['b']",
    ]
    assert lines[2].startswith("raised in indexes/base.py") and lines[3] == "KeyError: 'b'"


def test_scratch_binds_nothing_and_lasts_for_the_turn(each_kernel, provider):
    each_kernel.do("x = 1")
    count = each_kernel.do("'mine'").reply["execution_count"]
    first, second = results(
        each_kernel, provider, python("x = x + 1\ndef f(): return x + y"), python("y = 10\nf()")
    )
    assert "Scratch only, not in the notebook: x, f" in first and second.startswith("12")
    assert each_kernel.value("[x, 'y' in globals(), _, max(Out)]") == [1, False, "mine", count]
    assert each_kernel.do("1").reply["execution_count"] == count + 3
    assert "NameError" in results(each_kernel, provider, python("y"))[0]


def test_scratch_names_give_way_to_cells(kernel, provider):
    kernel.do("import pandas as pd; df = pd.DataFrame({'a': [1]})")
    told = results(
        kernel,
        provider,
        python("x = 'scratch'; only = 1; df['tmp'] = 0"),
        python("list(df)"),
        cell("x = 'cell'; df['b'] = 2"),
        python("x, list(df)"),
        cell("only"),
    )
    assert "Only scratch's copy of df changed" in told[0]
    assert told[1] == "['a', 'tmp']" and told[3] == "('cell', ['a', 'b'])"
    assert "df: pandas.DataFrame 1 rows x 2" in told[2] and "exists only in scratch" in told[4]


STATE = """
import random, numpy as np, pandas as pd, polars as pl, types, os, sqlite3
rows = [{'a': 1}]; db = sqlite3.connect(':memory:'); db.execute('create table t (a)')
df = pd.DataFrame({'a': [1.0, None]}); items = [2, 1]; nested = {'k': [1]}; n = 1
array = np.array([2, 1]); frames = {'d': df}; table = pl.DataFrame({'a': [2, 1]})
box = types.SimpleNamespace(v=1); rng = np.random.default_rng(0); random.seed(0); np.random.seed(0)
def state():
    return repr((rows, os.getcwd(), pd.get_option('display.max_rows'), df, items, nested, n, array, table, box, rng.bit_generator.state,
                 random.getstate(), np.random.get_state()))
before = state()
"""


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        *[(code, False) for code in (
            "df.loc[0, 'a'] = 9; df.dropna(inplace=True); df['z'] = 1; df.columns = ['p', 'q']",
            "df.sample(1); random.random(); np.random.rand(); rng.random()",
            "n += 1; del items",
            "items = list(items); items.append(3)",
            "np.sort(array); table.sort('a'); np.append(array, 1); sorted(items)",
            "def f(items): items.append(1)\nf([])",
            "[items.pop() for items in [[1]]]",
            "part = array[array > 1]; part -= 1; head = items[:1]; head.append(1)",
            "for item in items: item += 1",
            "column = frames['d']['a']; column += 1",
            "os.chdir('/'); pd.set_option('display.max_rows', 3)",
        )],
        *[(code, True) for code in (
            "items.append(3)", "items += [3]", "del items[0]", "nested['k'].append(2)",
            "array[0] = 5", "array *= 2", "array.sort()", "np.add(array, 1, out=array)",
            "box.v = 2", "alias = items; alias.clear()", "random.shuffle(items)",
            "frames['d'].dropna(inplace=True)", "for i in range(2): nested[i] = i",
            "for k, d in frames.items(): d.dropna(inplace=True)", "%time items.sort()", "%reset -f",
            "for i, row in enumerate(rows): row['a'] = 9", "view = array[:1]; view -= 1",
            "inner = nested['k']; inner.clear()", "[row.clear() for row in rows]",
            "db.execute('drop table t')", "table.drop_in_place('a')", "%pip install nothing",
        )],
    ],
)  # fmt: skip
def test_scratch_leaves_the_users_state(code, refused, kernel, provider):
    kernel.do(STATE)
    (told,) = results(kernel, provider, python(code))
    assert (told.startswith("Error"), "insert_cell" in told) == (refused, refused), told
    assert kernel.value("state() == before")


def test_three_inline_cells_are_shown_and_the_model_is_told_so(kernel, provider):
    provider.will(
        cell("a = 1\na + 1"),
        cell("# Title", cell_type="markdown"),
        cell("b = 2", run=False),
        "Done",
    )
    ran = kernel.do("%%agent\nGo")
    assert all("cannot add cells" in request.last for request in provider.requests[1:])
    assert "a + 1" in ran.text and "<h1>Title</h1>" in ran.html and "b = 2" in ran.text
    assert kernel.value("[a, 'b' in globals()]") == [1, False]


def test_a_pip_cell_is_approved_like_any_other(kernel, provider):
    provider.will(cell("%pip install --no-index six"), "Done")
    ran = kernel.run("%%agent --approve ask\nGo", answers=["y"])
    assert len(ran.prompts) == 1 and "already satisfied" in provider.requests[1].last


@pytest.mark.parametrize("vision", [True, False])
def test_a_huge_plot_is_a_capped_image_or_a_note(vision, kernel, provider):
    kernel.do(f"%config Pikuri.vision = {vision}")
    plot = (
        "import matplotlib.pyplot as plt\nplt.figure(figsize=(16, 5), dpi=300); plt.plot([1, 3]);"
    )
    provider.will(python(plot), "Done")
    assert kernel.do("%%agent\nGo").html.count("<img") == 1
    request = provider.requests[1]
    if vision:
        url = request.last[1]["image_url"]["url"]
        assert max(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size) == 1024
    else:
        assert "not sent images" in request.last and len(request.last) < 500


def test_output_shows_while_the_code_runs(each_kernel, provider, tmp_path):
    flag = tmp_path / "go on"
    code = f"import os, time\nprint('pro' + 'gress')\nwhile not os.path.exists({str(flag)!r}): time.sleep(.01)\n99"
    provider.will(cell(code), "Done")
    ran = each_kernel.start("%%agent\nGo")
    each_kernel.read(ran, lambda: "progress" in ran.everything)
    flag.touch()
    assert each_kernel.finish(ran).ok and provider.requests[1].last.startswith("progress\n99")


def test_a_flood_of_output_is_cut(kernel, provider):
    provider.will(python("for n in range(200_000): print(n)"), "Done")
    ran = kernel.do("%%agent\nGo")
    told = provider.requests[1].last
    assert told.startswith("0\n") and "\n199999\n" in told and len(told) < 13_000
    assert len(ran.html) < 100_000


def test_a_cells_interactive_output_follows_the_turn(kernel, provider):
    chart = "display({'application/vnd.plotly.v1+json': {}, 'text/html': '<script>1</script>'}, raw=True)"
    provider.will(python(chart), cell(chart), "Done")
    ran = kernel.do("%%agent\nGo")
    assert [list(shown["data"]) for shown in ran.of_type("display_data")[1:]] == [
        ["text/plain", "application/vnd.plotly.v1+json"]
    ]


def test_a_chart_that_cannot_show_inline_says_so(kernel, provider):
    provider.will(cell("display({'text/html': '<script>draw()</script>'}, raw=True)"), "Done")
    assert (
        "%agent keep" in kernel.do("%%agent\nGo").html
        and "%agent keep" in provider.requests[1].last
    )


def test_a_kept_cell_does_what_the_inline_ones_did(kernel, provider):
    plots = [cell("import matplotlib.pyplot as plt; plt.plot([1]);"), cell("plt.hist([1]);")]
    provider.will(*plots, cell("never = 1", run=False), "Done")
    kernel.do("%%agent\nGo")
    ran = kernel.do(kernel.do("%agent keep").reply["payload"][0]["text"])
    assert len(ran.of_type("display_data")) == 2 and kernel.value("'never' in globals()") is False


def test_shell_escapes_expand_the_callers_names(kernel, provider):
    provider.will(python("cmd = 'outer'\ndef f(n):\n    !echo value={n}-$n-{cmd}\nf(3)"), "Done")
    kernel.do("%%agent\nGo")
    assert provider.requests[1].last.startswith("value=3-3-outer")


def test_an_output_widget_keeps_to_itself(kernel, provider):
    code = "from ipywidgets import interact\nprint('Import' + 'ant')\ninteract(lambda x: print('x is', x), x=3);\nprint('After')"
    provider.will(cell(code), "Done")
    assert "x is 3" in kernel.do("%%agent\nGo").printed
    said = provider.requests[1].last
    assert said.startswith("Important") and "After" in said and "x is 3" not in said

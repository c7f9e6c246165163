"""`run_task` and the sandbox pool."""

import sys
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from support import provider as model
from support.agents import text_of
from support.kernels import is_alive, wait_for

from jupyter_pikuri import AttemptRecord, SandboxPool, ToolError, ToolRegistry
from jupyter_pikuri.agent.events import innermost
from jupyter_pikuri.sandbox import bubblewrap
from jupyter_pikuri.sandbox.copies import encode, encode_variables
from jupyter_pikuri.testing import ScriptedModel, call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The sandbox needs Linux.")
TASK = call("run_task", task="Do it")


@pytest.fixture(scope="module")
def pool():
    pool = SandboxPool(size=2, timeout=60, memory=2**30, output=50_000)
    yield pool
    pool.close()


def workers(parent=None):
    """Each with its command."""
    found = {}
    for child in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.Error):
            if child.status() != "zombie" and "worker.py" in " ".join(words := child.cmdline()):
                found[child] = words
    return found


def test_values_arrive_as_equal_copies(pool):
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(["2026-01-01"], utc=True),
            "kind": pd.Categorical(["a"]),
            "n": [1.5],
        },
        index=["x"],
    )
    values = {
        "df": frame,
        "s": frame.n,
        "p": pl.DataFrame({"a": [1]}),
        "a": np.eye(2),
        "n": np.int64(3),
        "d": {"é": [None]},
    }
    run = pool.run(
        "print(df, df.dtypes, s, p, a, n, d)\ndf.loc['x', 'n'] = s['x'] = a[0, 0] = 0",
        encode_variables(values),
    )
    assert (run.outcome, run.output) == (
        "ok",
        " ".join(map(str, [frame, frame.dtypes, *list(values.values())[1:]])) + "\n",
    )
    for value in (psutil.Process(), [lambda: 1], len):
        with pytest.raises(ToolError, match="`x` cannot be copied"):
            encode_variables({"x": value})


def test_awkward_frames_arrive_unchanged_too(pool):
    df = pd.DataFrame({"g": ["a", "b"], "churn": [False, True], "n": [1, 2]})
    awkward = [
        pd.crosstab(df.g, df.churn),
        df.pivot(index="g", columns="n", values="churn").reset_index(),
        df.assign(
            bin=pd.cut(df.n, 2),
            id=pd.Series([2**53 + 1, None], dtype=object),
            d=[{"a": 1}, {"b": 2}],
        ),
        df.iloc[0],
        {1: np.datetime64("2026-01-01T00:00:00.000000000"), (2,): pd.Timestamp("2026")},
    ]
    copies = encode_variables({f"v{at}": value for at, value in enumerate(awkward)})
    assert pool.run("display([v0, v1, v2, v3, v4])", copies).output == f"{awkward}\n"
    assert encode(df).startswith(b"arrow")
    assert pool.run("1", encode_variables({"x": [Unknown()]})).outcome == "not copied"


class Unknown:
    def __reduce__(self):
        return int, ("not a number",)


def test_under_pikuri_run_the_script_is_recorded(project, provider):
    project.write("x = 20", "%%agent --script-model openai/coder\nGo")
    provider.will(model.call("run_task", task="Add", variables=["x"]), "x + 22", "42")
    project.run()
    assert "x + 22" in project.run("--transcript") and len(provider.requests) == 3
    project.change(0, "x = 21")
    assert "`x` has changed" in project.run(expect=3)


def test_a_worker_is_walled_in_and_keeps_nothing(pool, site, work, monkeypatch):
    monkeypatch.chdir(work)
    monkeypatch.setenv("ANY_NAME", "canary")
    first = pool.run(
        f"import os, sys, builtins, socket\nprint('pandas' in sys.modules)\nbuiltins.left = 1\nopen('/tmp/left', 'w')\nsocket.create_connection(('127.0.0.1', {site.server_port}))"
    )
    assert (first.output, first.error_type) == ("True\n", "ConnectionRefusedError")
    second = pool.run(
        f"import os, builtins\nprint(hasattr(builtins, 'left'), os.path.exists('/tmp/left'), 'ANY_NAME' in os.environ)\nopen('{work}/a', 'w')"
    )
    assert (second.output, second.outcome) == ("False False False\n", "error") and not list(
        work.iterdir()
    )


def test_limits_and_dead_workers(pool, monkeypatch):
    assert pool.run("bytearray(2**31)").error_type == "MemoryError"
    assert pool.run("while True: print('x' * 1000)").outcome == "too much output"
    assert pool.run("import os; os._exit(3)").outcome == "crashed"
    pool.warm(wait=True)
    monkeypatch.setattr(pool, "_timeout", 0.3)
    assert pool.run("while True: pass").outcome == "timed out"
    monkeypatch.undo()
    pool.warm(wait=True)
    for worker, words in workers().items():
        if words[1] == "-P":
            worker.kill()
    wait_for(lambda: not workers())
    assert pool.run("6 * 7").output == "42\n"


def test_a_worker_that_dies_as_it_is_taken_is_replaced_but_no_script_runs_twice(pool, monkeypatch):
    take = pool._take

    def take_a_dying_one(contained):
        taken = take(contained)
        for member in [*psutil.Process(taken.pid).children(recursive=True), taken]:
            with suppress(psutil.Error):
                member.kill()
        return taken

    pool.warm(wait=True)
    monkeypatch.setattr(pool, "_take", take_a_dying_one)
    assert pool.run("6 * 7").output == "42\n"
    monkeypatch.undo()
    calls = []
    functions = {"count": lambda args, kwargs: calls.append(1)}
    assert pool.run("count(); import os; os._exit(3)", functions=functions).outcome == "crashed"
    assert calls == [1]


def test_failures_go_back_four_times_at_most_and_outside_the_chat(new_rig, pool):
    writer = ScriptedModel(
        ["```python\nx = 1\n1 / 0\n```", "So:\n```\nprint(42)\n```", *["oops("] * 4], cost=0.25
    )
    rig = new_rig(parts={"script_gen_llm": writer, "pool": pool}, cost=0.0)
    result = rig.run(TASK, prompt="Chat words")
    assert (
        result.steps[0].result.startswith("42\n")
        and result.usage.cost == 0.5
        and rig.questions == []
    )
    assert (
        "line 2" in text_of(writer.requests[1])
        and "Chat words" not in str(writer.requests)
        and "1 / 0" not in rig.sent
    )
    assert "No script worked in 4" in rig.result(TASK)
    records = [e for e in map(innermost, rig.heard.events) if isinstance(e, AttemptRecord)]
    assert [(r.number, r.outcome) for r in records[:3]] == [
        (1, "error"),
        (2, "ok"),
        (1, "error"),
    ] and len(records) == 6
    assert (
        "ZeroDivisionError" in records[0].error
        and records[0].usage.input_tokens
        and records[0].run_seconds
    )


def test_a_script_calls_registered_functions_under_the_usual_approvals(new_rig, pool):
    asked = []

    def rates(currency: str, days: int = 1, since: date | None = None) -> object:
        """Rates by day."""
        asked.append(currency)
        return pd.DataFrame({"rate": [0.5] * days})

    script = "import numpy as np\nprint(rates('USD', days=np.int64(3), since=__import__('datetime').date.today()).rate.sum())\nfor args in (['GBP'], [1, 'x'], []):\n    try: rates(*args)\n    except RuntimeError as e: print(e)"
    rig = new_rig(parts={"pool": pool, "tool_registry": ToolRegistry([rates])}, answers=["y", "n"])
    said = rig.run(TASK, script).steps[0].result
    assert (
        said.startswith("1.5\nError: The user denied")
        and "Invalid arguments" in said
        and "missing a required" in said
    )
    assert asked == ["USD"] and "rates(currency: str, days: int = 1" in rig.sent


def test_without_a_sandbox_each_script_asks(new_rig, work, monkeypatch):
    monkeypatch.setattr(bubblewrap.shutil, "which", lambda name: None)
    rig, script = new_rig(pool=True, answers=["n", "y"]), f"open({str(work / 'a')!r}, 'w').close()"
    assert rig.run(TASK, script).steps[0].status == "error" and not (work / "a").exists()
    assert rig.run(TASK, script).steps[0].status == "ok" and (work / "a").exists()
    assert "not sandboxed" in rig.questions[0].text and rig.proposals[1].code == script
    assert "run_task" not in new_rig(pool=True, approve="read-only").agent.tools


def test_in_a_kernel_the_script_is_offered_as_a_cell_and_no_worker_is_left(new_kernel, provider):
    kernel, script = new_kernel(), "df['n'] *= 2\nint(df.n.sum())"
    kernel.do("import pandas as pd\ndf = pd.DataFrame({'n': [1, 20]})")
    provider.will(model.call("run_task", task="Double it", variables=["df"]), script, "It is 42")
    ran = kernel.do("%%agent --script-model openai/coder\nGo")
    assert [r.body["model"] for r in provider.requests] == ["stand-in", "coder", "stand-in"]
    assert "df: pandas.DataFrame 2 rows" in provider.requests[1].last and provider.requests[
        2
    ].last.startswith("42")
    assert "Attempt 1: ok · 110 tokens" in ran.html and kernel.value("int(df.n.sum())") == 21
    assert kernel.do("%agent keep").reply["payload"][0]["text"] == script
    waiting = workers(pid := kernel.manager.provisioner.pid)
    psutil.Process(pid).kill()
    assert waiting and wait_for(lambda: not any(map(is_alive, waiting)))

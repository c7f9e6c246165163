"""Notebooks that rerun, under plain nbclient and in one live kernel."""

import json
import re
import shutil

import pytest
from nbclient.exceptions import CellExecutionError
from support.projects import LOAD
from support.provider import Fail, Say, call, cell, python, together

CSV = "import csv\nrows = [int(r[0]) for r in csv.reader(open('data.csv'))]"
ASK = "%%agent --out answer\nWhat is the total of rows?"


@pytest.fixture
def totals(project, provider):
    (project.folder / "data.csv").write_text("7001\n7002\n")
    project.write(LOAD, CSV, ASK, "print(answer.text, answer.status, answer.steps[0].result)")
    provider.will(python("sum(rows)"), "About 14k")
    project.live = project.nbclient()
    provider.requests.clear()
    return project


def test_a_rerun_needs_no_model_and_ends_the_same(totals, provider):
    record = (totals.folder / "a.pikuri.json").read_bytes()
    outputs = totals.nbclient(PIKURI_MODEL="", PIKURI_API_BASE="", PIKURI_APPROVE="ask")
    assert re.match(r"\[Replay of \d{4}-\d\d-\d\d, current", outputs[2])
    assert outputs[3] == totals.live[3] == "About 14k done 14003\n"
    assert provider.requests == [] and (totals.folder / "a.pikuri.json").read_bytes() == record
    assert (
        b"14003" not in record
        and b"7001" not in record
        and str(totals.folder).encode() not in record
    )


def test_under_nbconvert_and_papermill_with_their_outputs_beside_the_input(totals, provider):
    totals.call("jupyter-nbconvert", "--execute", "--to", "notebook", "a.ipynb")
    totals.call("papermill", "a.ipynb", "b.ipynb", "-p", "unused", "1")
    for name in ("a.nbconvert", "b"):
        assert "About 14k done 14003" in json.dumps(totals.read(f"{name}.ipynb"))
    assert provider.requests == []


def test_one_changed_value_fails_refreshes_or_shows_as_outdated(totals, provider, new_kernel):
    (totals.folder / "data.csv").write_text("7001\n9002\n")
    with pytest.raises(CellExecutionError, match="outdated: `rows` has changed"):
        totals.nbclient()
    kernel = new_kernel()
    kernel.do(CSV)
    assert "outdated" in kernel.run(ASK, answers=[]).error and kernel.value("answer.text") == ""
    totals.change(2, ASK.replace(" --out answer", ""))
    shown = kernel.run(ASK.replace(" --out answer", ""), answers=[])
    assert shown.ok and "outdated: `rows` has changed" in shown.text and "About 14k" in shown.text
    assert provider.requests == []
    totals.change(2, ASK)
    provider.will(python("sum(rows)"), "About 16k")
    assert totals.nbclient(PIKURI_REPLAY="refresh")[3] == "About 16k done 16003\n"
    assert "About 14k" not in provider.requests[0].text and len(totals.record()["turns"]) == 1
    assert "current" in totals.nbclient(PIKURI_REPLAY="replay")[2]


def test_the_modes_and_a_changed_prompt(totals, provider):
    provider.will(python("sum(rows)"), "Asked again")
    assert "Asked again" in totals.nbclient(PIKURI_REPLAY="live")[3]
    totals.change(2, f"{ASK} In euros.")
    with pytest.raises(CellExecutionError, match="record of another prompt"):
        totals.nbclient(PIKURI_REPLAY="replay")
    provider.will(python("sum(rows)"), "In euros")
    totals.nbclient()
    assert [turn["prompt"] for turn in totals.record()["turns"]] == [
        "What is the total of rows? In euros."
    ]


def test_fresh_acts_once(totals, provider):
    totals.change(2, ASK.replace("%%agent", "%%agent --fresh"))
    provider.will(python("sum(rows)"), "Fresh")
    assert [totals.nbclient()[3] for _ in range(2)] == ["Fresh done 14003\n"] * 2
    assert len(provider.requests) == 2


def test_a_colleagues_clone(totals, provider, new_kernel, tmp_path_factory):
    (totals.folder / "data.csv").write_bytes(b"7001\r\n7002\r\n")
    theirs = {"PIKURI_HOME": str(tmp_path_factory.mktemp("theirs")), "PIKURI_REPLAY": "replay"}
    assert "current" in totals.nbclient(**theirs, PIKURI_APPROVE="ask")[2]
    kernel = new_kernel(**theirs)
    kernel.do(CSV)
    refused = kernel.run(ASK, answers=["n"])
    assert "sum(rows)" in refused.prompts[0] and "its code was not run" in refused.text
    assert "current" in kernel.run(ASK, answers=["y"]).text
    assert "current" in kernel.run(ASK, answers=[]).text and provider.requests == []


def test_ones_own_record_asks_nothing_until_its_code_is_changed(totals, new_kernel):
    kernel, path = new_kernel(), totals.folder / "a.pikuri.json"
    kernel.do(CSV)
    assert "current" in kernel.run(ASK, answers=[]).text
    path.write_text(path.read_text().replace("sum(rows)", "open('made', 'w')"))
    assert kernel.run(ASK, answers=["n"]).prompts and not (totals.folder / "made").exists()
    assert (
        "not run" in totals.nbclient(PIKURI_APPROVE="read-only")[2]
        and not (totals.folder / "made").exists()
    )


@pytest.mark.parametrize(
    ("code", "state"),
    [
        ("df.sample(5)", "unverified"),
        ("np.random.default_rng().random()", "unverified"),
        ("import time; time.time()", "unverified"),
        ("opaque.closed", "unverified"),
        ("object(), df.shape", "current"),
        ("%time len(df)", "current"),
        ("df.sample(5, random_state=0)", "current"),
    ],
)
def test_results_that_vary(code, state, project, provider):
    set_up = "import io, numpy as np, pandas as pd\ndf = pd.DataFrame({'a': range(1000)}); opaque = io.StringIO()"
    project.write(LOAD, set_up, "%%agent\nLook")
    provider.will(python(code), "Seen")
    project.nbclient()
    assert f", {state}" in project.nbclient()[2].splitlines()[0]


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("open('data.csv').read()", "the file data.csv has changed"),
        ("open(path).read()", "`path` has changed"),
        ("load()", "`load` has changed"),
        ("open('da' + 'ta' + '.c' + 'sv').read()", "now gives another result"),
    ],
)
def test_data_that_the_code_reads_itself(code, why, project, provider):
    (project.folder / "data.csv").write_text("1")
    project.write(LOAD, "path = 'data.csv'\ndef load(): return open(path).read()", "%%agent\nLook")
    provider.will(python(code), "Seen")
    project.nbclient()
    (project.folder / "data.csv").write_text("2")
    with pytest.raises(CellExecutionError, match=why):
        project.nbclient()


def test_inline_cells_run_again_but_denied_calls_and_user_tools_do_not(
    project, provider, new_kernel
):
    define = "from jupyter_pikuri import tool\nlog = []\n@tool\ndef send(): log.append('sent')"
    project.write(LOAD, define, "%%agent\nGo", "log")
    provider.will(cell("log.append('denied')"), call("send"), cell("log.append('cell')"), "Done")
    kernel = new_kernel()
    kernel.do(define)
    assert kernel.run("%%agent\nGo", answers=["n", "y", "y"]).ok
    outputs = project.nbclient()
    assert (
        outputs[3] == "['cell']"
        and "send (from the record)" in outputs[2]
        and "(denied)" in outputs[2]
    )


def test_a_turn_that_changed_its_input_is_current_in_the_same_kernel(project, provider, new_kernel):
    load, ask = "import pandas as pd\ndf = pd.DataFrame({'a': [1, None]})", "%%agent\nClean df"
    project.write(LOAD, load, ask, "%%agent\nAnd?")
    provider.will(python("len(df)"), cell("df = df.dropna()"), "Cleaned", "Nothing")
    kernel = new_kernel(PIKURI_APPROVE="all")
    kernel.do(load)
    kernel.do(ask)
    assert "current" in kernel.do(ask).text
    kernel.do("%%agent\nAnd?")
    assert provider.requests[-1].text.count("Clean df") == 1
    kernel.do("df.loc[0, 'a'] = 5")
    assert "`df` has changed" in kernel.run(ask).error


def test_the_conversation_goes_on_after_a_replay_and_rests_on_the_turn_before(project, provider):
    project.write(LOAD, "%%agent\nThe word is plum", "pass")
    provider.will(python("6 * 7"), "Noted")
    project.nbclient()
    project.change(2, "%%agent\nWhich word?")
    provider.will("Plum")
    project.nbclient()
    assert [m["content"] for m in provider.requests[-1].body["messages"][1:]] == [
        *("The word is plum", "", "42", "Noted", "Which word?")
    ]
    project.change(1, "%%agent\nThe word is pear")
    provider.will("Noted too")
    with pytest.raises(CellExecutionError, match="the turn before it has changed"):
        project.nbclient()


def test_twin_cells_and_loops_each_get_their_own_turn(project, provider):
    loop = "for item in 'aab':\n    get_ipython().run_cell_magic('agent', '--out r', f'Say {item}')\n    print(r.text)"
    project.write(LOAD, "%%agent\nSame", "%%agent\nSame", loop)
    provider.will(*"12345")
    project.nbclient()
    outputs = project.nbclient(PIKURI_REPLAY="replay")
    assert [re.findall(r"(?m)^\d$|\d(?=\n\[|\n$)", text)[0] for text in outputs[1:3]] == ["1", "2"]
    assert re.findall(r"(?m)^(\d)$", outputs[3]) == ["3", "4", "5"] and len(provider.requests) == 5


def test_two_notebooks_in_one_folder(project, provider):
    provider.will("For a", "For b")
    for name in ("a.ipynb", "b.ipynb"):
        project.write(LOAD, "%%agent\nSame", name=name)
    with pytest.raises(CellExecutionError, match="Set PIKURI_NOTEBOOK"):
        project.nbclient()
    for _ in range(2):
        for name in "ab":
            assert (
                f"For {name}"
                in project.nbclient(f"{name}.ipynb", PIKURI_NOTEBOOK=f"{name}.ipynb")[1]
            )


def test_a_cell_that_lost_its_id_keeps_its_turn(totals):
    path = totals.folder / "a.ipynb"
    path.write_text(path.read_text().replace('"c2"', '"pasted"'))
    assert "current" in totals.nbclient(PIKURI_REPLAY="replay")[2]


def test_only_finished_turns_of_a_known_notebook_are_kept(project, provider, new_kernel):
    kernel = new_kernel(PIKURI_APPROVE="all")
    provider.will("Hi", python("1"), Fail(401), Say("Half", cut_off=True))
    assert "not recorded" in kernel.do("%%agent\nHi").text
    project.write(LOAD, "%%agent\nHi")
    assert not kernel.run("%%agent\nHi").ok and not kernel.run("%%agent\nHi").ok
    assert not list(project.folder.glob("*.json"))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:50], "not a valid record"),
        (lambda text: text.replace('"replies"', '"other"'), "not a valid record"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer version"),
        (
            lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> theirs\n",
            "Git conflict markers",
        ),
    ],
)
def test_a_damaged_record_is_named_and_never_overwritten(damage, words, totals, provider):
    path = totals.folder / "a.pikuri.json"
    path.write_text(damaged := damage(path.read_text()))
    with pytest.raises(CellExecutionError, match=words):
        totals.nbclient(PIKURI_REPLAY="live")
    assert words in totals.run("--replay", "live", expect=3)
    assert path.read_text() == damaged and provider.requests == []


def test_a_record_that_cannot_be_written_fails_no_turn(project, provider):
    refuse = "import os\ndef refuse(*_): raise PermissionError(13, 'Permission denied')\nos.replace = refuse"
    project.write(LOAD, refuse, "%%agent\nHi")  # Root, as in CI, can write to any folder.
    provider.will("Hello")
    assert "not recorded: Permission denied" in project.nbclient()[2]


def test_keep_acts_once_and_its_cells_no_longer_run_inline(project, provider, new_kernel):
    project.write(LOAD, "log = []", "%%agent\nGo", "%agent keep", "log.append(1)", "log")
    provider.will(together(cell("log.append(1)"), python("len(log)")), "Done")
    kernel = new_kernel(PIKURI_APPROVE="all")
    kernel.do("log = []")
    kernel.do("%%agent\nGo")
    assert kernel.run("%agent keep", answers=[]).reply["payload"]
    outputs = project.nbclient()
    assert outputs[5] == "[1]" and "no inline cells" in outputs[3] and "current" in outputs[2]


def test_a_renamed_or_copied_notebook_finds_its_record(totals, provider):
    totals.run()
    shutil.copy(totals.folder / "a.ipynb", totals.folder / "copy.ipynb")
    (totals.folder / "a.ipynb").rename(totals.folder / "renamed.ipynb")
    assert "current" in totals.nbclient("renamed.ipynb", PIKURI_NOTEBOOK="renamed.ipynb")[2]
    provider.will(python("sum(rows)"), "Of the copy")
    totals.run("--replay", "live", name="copy.ipynb")
    assert "Of the copy" in json.dumps(totals.record("copy"))
    assert "About 14k" in totals.nbclient("renamed.ipynb", PIKURI_NOTEBOOK="renamed.ipynb")[2]


def test_asking_again_replaces_the_turn_in_its_place_and_only_on_success(
    project, provider, new_kernel
):
    project.write(LOAD, "%%agent\nFirst", "%%agent\nSecond")
    kernel = new_kernel(PIKURI_REPLAY="live")
    provider.will("A1", "A2", Fail(401), "B1")
    for prompt in ("First", "Second"):
        kernel.do(f"%%agent\n{prompt}")
    kernel.run("%%agent\nFirst")
    assert "A1" in kernel.do("%agent history").printed
    kernel.do("%%agent\nFirst")
    assert "Second" not in provider.requests[-1].text
    assert re.findall("Agent: (.*)", kernel.do("%agent history").printed) == ["B1", "A2"]


def test_a_recorded_fix_does_not_take_up_an_old_error(project, provider, new_kernel):
    project.write(LOAD, "%agent fix")
    kernel = new_kernel()
    provider.will("Fixed", "Fixed too")
    kernel.run("missing")
    kernel.do("%agent fix")
    kernel.run("1 / 0")
    kernel.do("1 / 2")
    assert "Replay" in kernel.do("%agent fix").text
    kernel.run("[][0]")
    assert "Fixed too" in kernel.do("%agent fix").text


def test_a_shorter_loop_outdates_the_turn_after_it(project, provider):
    loop = "for item in {!r}: get_ipython().run_cell_magic('agent', '', item)"
    project.write(LOAD, loop.format("pq"), "%%agent\nSum up")
    provider.will(*"123")
    project.nbclient()
    project.change(1, loop.format("p"))
    with pytest.raises(CellExecutionError, match="the turn before it has changed"):
        project.nbclient()


def test_one_random_call_does_not_excuse_the_next(project, provider):
    (project.folder / "n").write_text("1")
    project.write(LOAD, "%%agent\nLook")
    provider.will(
        python("import random; r = random.random()"),
        python("r"),
        python("open(chr(110)).read()"),
        "Seen",
    )
    project.nbclient()
    assert "unverified" in project.nbclient()[1]
    (project.folder / "n").write_text("2")
    with pytest.raises(CellExecutionError, match="another result"):
        project.nbclient()

"""`pikuri run`, `pikuri export` and the pytest plugin, through their real command lines."""

import json
import os
import signal
import socket
from xml.etree import ElementTree

import nbformat
import pexpect
import psutil
import pytest
from support.kernels import wait_for
from support.projects import BIN, LOAD, texts
from support.provider import HANG, Fail, Say, call, cell, edit, python, together

COUNT = "runs = globals().get('runs', 0) + 1\nprint(total := sum(rows))"


def sources(project, name="a.ipynb"):
    return [each.source for each in project.read(name).cells]


def test_added_cells_are_written_and_run_once_live_and_replayed(project, provider):
    project.write("rows = [1, 2]", "%%agent\nAdd up", "runs, total")
    provider.will(together(cell("## Sum", cell_type="markdown"), cell(COUNT)), "Added")
    said = project.run()
    assert (
        said.splitlines()[-1].split()[:4] == ["a.ipynb", "passed", "1", "0"] and "\x1b" not in said
    )
    live, record = project.read(), (project.folder / "a.pikuri.json").read_bytes()
    assert [c.source for c in live.cells[2:]] == ["## Sum", COUNT, "runs, total"]
    assert texts(live)[3:] == ["3\n", "(1, 3)"] and [
        c.get("execution_count") for c in live.cells
    ] == [1, 2, None, 3, 4]
    assert "current" in project.run("--replay", "replay", PIKURI_MODEL=None)
    assert texts(project.read())[3:] == ["3\n", "(1, 3)"] and len(provider.requests) == 2
    assert (project.folder / "a.pikuri.json").read_bytes() == record


def test_an_added_cell_that_gives_other_output_outdates_the_answer(project, provider):
    (project.folder / "n").write_text("1")
    project.write(LOAD, "%%agent\nRead it")
    provider.will(cell("import glob\nprint(open(glob.glob('?')[0]).read())"), "It is 1")
    project.run()
    (project.folder / "n").write_text("2")
    assert "now gives other output" in project.run(expect=3)
    assert "outdated" in texts(project.read())[1]
    provider.will(call("run_cell", id=project.read().cells[2].id), "It is 2")
    assert "Starting over" in project.run("--replay", "refresh")
    assert f"you wrote {project.read().cells[2].id}" in provider.requests[2].last
    assert "current" in project.run() and len(sources(project)) == 3


def test_a_fix_to_a_cell_above_replays_as_history_and_deleted_cells_stay_deleted(project, provider):
    broken = nbformat.v4.new_code_cell("x = 1 / 0", metadata={"tags": ["raises-exception"]})
    project.write(LOAD, broken, "%agent fix", "x")
    provider.will(
        together(edit("c1", "0", "2"), cell("added = 1"), cell("top = 1", after="c0")), "Fixed"
    )
    project.run()
    assert sources(project) == [LOAD, "top = 1", "x = 1 / 2", "%agent fix", "added = 1", "x"]
    notebook = project.read()
    del notebook.cells[4]
    nbformat.write(notebook, project.folder / "a.ipynb")
    assert "as history" in project.run() and "as history" in project.nbclient()[3]
    assert texts(project.read())[4:] == ["0.5"] and len(provider.requests) == 2


def test_where_it_writes_and_what_it_prunes(project, provider):
    path = project.write("%%agent --name a\nOne", "%%agent --name b\nTwo")
    before = path.read_bytes()
    provider.will(lambda request: "Hi")
    assert "Nothing was written" in project.pikuri("run", "a.ipynb")
    assert list(project.folder.iterdir()) == [path]
    project.pikuri("run", "a.ipynb", "-o", "out/é b.ipynb")
    assert path.read_bytes() == before and len(project.record("out/é b")["turns"]) == 2
    project.change(1, "1 / 0", "out/é b.ipynb")
    notebook = project.read("out/é b.ipynb")
    del notebook.cells[0]
    nbformat.write(notebook, project.folder / "out/é b.ipynb")
    project.run(name="out/é b.ipynb", expect=1)
    assert len(project.record("out/é b")["turns"]) == 2
    project.change(0, "%%agent --name b\nTwo", "out/é b.ipynb")
    project.run(name="out/é b.ipynb")
    assert [turn["prompt"] for turn in project.record("out/é b")["turns"]] == ["Two"]


def test_a_task_in_and_a_notebook_out(project, provider):
    provider.will(cell("x = 6 * 7\nx"), "It is 42", "Still 42")
    project.pikuri("run", "--prompt", "Compute {x}?", "-o", "new.ipynb", "--approve", "all")
    project.run("--prompt", "Sure?", name="new.ipynb")
    assert sources(project, "new.ipynb") == [
        LOAD,
        "%%agent\nCompute {x}?",
        "x = 6 * 7\nx",
        "%%agent\nSure?",
    ]
    assert len(provider.requests) == 3 and "It is 42" in provider.requests[-1].text


def test_parameters(project):
    defaults = nbformat.v4.new_code_cell("a = b = c = d = 0", metadata={"tags": ["parameters"]})
    project.write(defaults, "a, b, c, d")
    project.run("-p", "a", "1")
    project.run("-p", "a", "2.5", "-p", "b", 'it\'s "x"', "-p", "c", "True", "-p", "d", "007")
    assert texts(project.read()) == ["", "", repr((2.5, 'it\'s "x"', True, "007"))]


def test_reports_of_a_folder_with_every_kind_of_result(project, provider):
    project.write("%%agent\n<b>Hi</b>", "print('<script>\\x07')", name="n/good.ipynb")
    project.write("1 / 0", "print('never')", name="n/sub/bad.ipynb")
    project.write("1 / 0", name="n/.ipynb_checkpoints/skipped.ipynb")
    (project.folder / "n/broken.ipynb").write_text("{")
    provider.will(python("6 * 7"), "It is **42**")
    reports = ("--junit", "r/j.xml", "--html", "r/r.html", "--events", "r/e.jsonl")
    said = project.pikuri(
        "run", "n", "-o", "out", "--approve", "all", "--jobs", "2", *reports, expect=2
    )
    assert [line.split()[:2] for line in said.splitlines()[-4:-1]] == [
        ["n/broken.ipynb", "not"], ["n/good.ipynb", "passed"], ["n/sub/bad.ipynb", "failed"]
    ]  # fmt: skip
    assert (
        "ZeroDivisionError" in json.dumps(project.read("out/sub/bad.ipynb"))
        and "never" not in texts(project.read("out/sub/bad.ipynb"))[1]
    )
    suites = ElementTree.parse(project.folder / "r/j.xml").getroot()
    assert [(s.get("tests"), s.get("failures")) for s in suites] == [
        ("1", "1"),
        ("2", "0"),
        ("1", "1"),
    ]
    page = (project.folder / "r/r.html").read_text()
    assert "<strong>42</strong>" in page and "<script>" not in page and "<b>Hi" not in page
    lines = [json.loads(line) for line in (project.folder / "r/e.jsonl").read_text().splitlines()]
    assert [line["step"]["result"] for line in lines if line["event"] == "ToolFinished"] == ["42"]


@pytest.mark.parametrize(
    ("source", "arguments", "code", "words"),
    [
        ("%%agent\nGo", ["--replay", "replay"], 3, "has no record"),
        ("%%agent\nGo", [], 1, "--approve all"),
        ("%%agent\nGo", ["--max-cost", "1"], 1, "price of openai/stand-in is unknown"),
        ("import os; os._exit(1)", [], 1, "kernel died"),
        ("import time; time.sleep(600)", ["--timeout", "1"], 1, "Raise --timeout"),
        ("1", ["--kernel", "nope"], 2, "one of: ipykernel6, ipykernel7"),
        ("%%agent\nGo", ["--kernel", "without-package"], 1, "Install it"),
        ("1", ["--max-cost", "free"], 2, "number above 0"),
        ("1", ["-p", "a b", "1"], 2, "variable's name"),
        ("1", ["missing.ipynb"], 2, "no missing.ipynb"),
        ("1", ["-o", "a.ipynb/x.ipynb"], 2, "Cannot write"),
        ("1", ["-o", "x.ipynb", "--in-place"], 2, "not allowed"),
    ],
)
def test_exit_codes(source, arguments, code, words, project, provider):
    project.write(source)
    provider.will(python("1"))
    assert words in project.pikuri("run", "a.ipynb", *arguments, expect=code)


def test_the_cost_cap_is_for_the_whole_run(project, provider):
    for name in "abc":
        project.write("%%agent\nOne", "%%agent\nTwo", name=f"{name}.ipynb")
    provider.will(lambda request: Say("Hi", tokens=(8000, 0)))
    said = project.pikuri(
        "run", "*.ipynb", "--model", "openai/gpt-4o", "--max-cost", "0.05", expect=1
    )
    assert len(provider.requests) == 3 and "cost cap is spent" in said and said.endswith("$0.06\n")


def test_trust_is_for_one_run(project, provider):
    project.write("%%agent\nGo")
    (project.folder / "pikuri.toml").write_text('approve = "all"')
    provider.will(python("1"), "Done", python("1"))
    project.pikuri("run", "a.ipynb", "--trust")
    assert "needs approval" in project.pikuri("run", "a.ipynb", expect=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_what_was_done_and_leaves_nothing_behind(number, project, provider):
    project.write("print('first')", "%%agent\nOne", "%%agent\nTwo", "print('never')")
    provider.will("Done", cell("print('added')"), Say(["Half", HANG]))
    arguments = ("run", "a.ipynb", "--in-place", "--approve", "all")
    process = project.start("pikuri", *arguments, PIKURI_HOME=str(project.folder / "home"))
    assert provider.hanging.wait(90)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert "interrupted" in process.communicate(timeout=60)[0] and process.returncode == 130
    outputs = texts(project.read())
    assert outputs[0] == "first\n" and "Half" in outputs[2] and outputs[3:] == ["added\n", ""]
    assert [turn["prompt"] for turn in project.record()["turns"]] == ["One"] and len(children) == 2
    wait_for(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))


def test_a_notebook_edited_during_the_run_is_not_overwritten(project):
    project.write("_ = open('a.ipynb', 'a').write(' ')", "print('ran')")
    assert "a.run1.ipynb" in project.run()
    assert (texts(project.read())[1], texts(project.read("a.run1.ipynb"))[1]) == ("", "ran\n")


def as_people_have_it(kind, document):
    if kind == "v3":
        cells = [
            {"cell_type": "code", "input": c["source"], "outputs": [], "language": "python"}
            for c in document["cells"]
        ]
        document = {
            "nbformat": 3,
            "nbformat_minor": 0,
            "metadata": document["metadata"],
            "worksheets": [{"cells": cells}],
        }
    for each in document.get("cells", []):
        each["id"] = "twin"
        if kind in ("4.0", "no ids"):
            del each["id"]
        if kind == "crlf":
            each["source"] = [line.replace("\n", "\r\n") for line in each["source"]]
    text = json.dumps(
        document | ({"nbformat_minor": 0} if kind == "4.0" else {}), indent=1, ensure_ascii=False
    )
    return text.replace("\n", "\r\n").encode("utf-8-sig") if kind == "crlf" else text.encode()


@pytest.mark.parametrize("kind", ["v3", "4.0", "no ids", "duplicate ids", "crlf"])
def test_notebooks_as_people_have_them(kind, project, provider):
    path = project.write("x = 'é'\nprint(x)", "%%agent\nOne\nTwo", name="données/a.ipynb")
    document = json.loads(path.read_text())
    document["metadata"]["mine"] = {"kept": True}
    path.write_bytes(original := as_people_have_it(kind, document))
    provider.will("Hi")
    project.run(name="données/a.ipynb")
    notebook = project.read("données/a.ipynb")
    assert (
        texts(notebook)[0] == "é\n"
        and notebook.metadata.mine.kept
        and provider.requests[0].last.endswith("One\nTwo")
    )
    path.write_bytes(original)
    assert "current" in project.run("--replay", "replay", name="données/a.ipynb")


def test_conflict_markers_are_named(project):
    path = project.write("1")
    path.write_text(f"<<<<<<< HEAD\n{path.read_text()}")
    assert "Git conflict markers" in project.run(expect=2)


def test_a_terminal_gets_the_transcript(project, provider):
    project.write("%%agent\nGo")
    provider.will(python("6 * 7"), "It is 42")
    variables = {k: v for k, v in project.environment.items() if k != "CI"}
    shown = pexpect.run(
        f"{BIN / 'pikuri'} run a.ipynb --approve all", cwd=project.folder, env=variables, timeout=90
    )
    assert b"> run_python\r\n  | 6 * 7\r\n    42\r\n" in shown and b"It is 42\r\n" in shown


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_on_a_dask_cluster(project, provider, monkeypatch):
    import distributed

    for name in "ab":
        project.write("import os; print(os.getppid())", "%%agent\nGo", name=f"n/{name}.ipynb")
    provider.will(lambda request: "Done" if "Added" in request.last else cell("print(1)"))
    monkeypatch.setenv("PIKURI_API_BASE", project.environment["PIKURI_API_BASE"])
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(**options) as cluster:
        project.run("--scheduler", cluster.scheduler_address, name="n")
        workers = {str(worker.pid) for worker in cluster.workers.values()}
    outputs = [texts(project.read(f"n/{name}.ipynb")) for name in "ab"]
    assert {each[0].strip() for each in outputs} == workers and [each[2] for each in outputs] == [
        "1\n"
    ] * 2
    assert project.run("--replay", "replay", name="n").count("current") == 2


def test_through_a_kernel_gateway(project, provider):
    project.write(
        "import os; print(os.path.basename(os.getcwd()))", "%%agent\nGo", name="n/a.ipynb"
    )
    provider.will(cell("print(1)"), "Done")
    port = free_port()
    options = (
        "--KernelGatewayApp.ip=127.0.0.1",
        f"--KernelGatewayApp.port={port}",
        "--log-level=ERROR",
    )
    passed_on = [name for name in project.environment if name.startswith(("PIKURI_", "IPYTHONDIR"))]
    options += tuple(f"--KernelGatewayApp.env_process_whitelist={name}" for name in passed_on)
    gateway = project.start("jupyter-kernelgateway", *options)
    try:
        wait_for(
            lambda: any(
                c.laddr.port == port for c in psutil.Process(gateway.pid).net_connections()
            ),
            90,
        )
        remote = ("--gateway", f"http://127.0.0.1:{port}")
        project.run(*remote, name="n/a.ipynb")
        assert "current" in project.run(*remote, "--replay", "replay", name="n/a.ipynb")
    finally:
        gateway.terminate()
        gateway.communicate()
    outputs = texts(project.read("n/a.ipynb"))
    assert (outputs[0].strip(), outputs[2]) == (project.folder.name, "1\n")


def test_the_pytest_plugin(project, provider):
    project.write("%%agent\nGo", name="n/good.ipynb")
    provider.will("Done", Fail(500))
    project.run(name="n/good.ipynb")
    project.write("%%agent\nNever recorded", name="n/new.ipynb")
    said = project.call("pytest", "--pikuri", "n", "-n", "2", expect=1, PYTEST_XDIST_WORKER=None)
    assert "1 failed, 1 passed" in said and "has no record" in said and len(provider.requests) == 1
    project.call("pytest", "n", expect=5)


def test_export_needs_no_pikuri(project, provider):
    tool = "from jupyter_pikuri import tool\n@tool(read_only=True)\ndef two(): return 2"
    project.write(
        f"{LOAD}\nx = 1", tool, "%%agent --out r\nDouble it\n<b>now</b>", "%agent cost", "x, r.text"
    )
    assert "has no record" in project.pikuri("export", "a.ipynb", expect=3)
    answer = "Doubled `<x>` ![i](http://e)"
    provider.will(python("x"), cell("x *= two()"), answer)
    project.nbclient()
    project.pikuri("export", "a.ipynb", "-o", "plain.ipynb")
    assert sources(project, "plain.ipynb")[:5] == [
        *("x = 1", "def two(): return 2", "> Double it\n> &lt;b>now&lt;/b>"),
        *("x *= two()", "Doubled `<x>` &#33;[i](http://e)"),
    ]
    project.run("--kernel", "without-package", name="plain.ipynb")
    assert texts(project.read("plain.ipynb"))[-1] == repr((2, answer))


def test_a_later_cell_that_the_agent_ran_out_of_turn_runs_again_in_its_own(project, provider):
    project.write("rate = 1", "%%agent\nGo", "rate = 5", "rate * 10")
    provider.will(edit("c3", "10", "100"), "Done")
    project.run()
    assert texts(project.read())[3] == "500"


@pytest.mark.parametrize(
    "source",
    [
        "values = (DATA / 'n').read_text().split()",
        "import json; json.loads((DATA / 'n').read_text())['time']",
    ],
)
def test_data_that_an_added_cell_loads(source, project, provider):
    (project.folder / "d").mkdir()
    (project.folder / "d/n").write_text('{"time": 1}')
    project.write("import pathlib; DATA = pathlib.Path('d')", "%%agent\nLoad it", "%%agent\nAnd?")
    provider.will(cell(source), "Loaded", "Nothing")
    project.run()
    assert project.run().count(", current.") == 2
    (project.folder / "d/n").write_text('{"time": 2}')
    assert "now gives" in project.run(expect=3)
    assert "current" not in json.dumps(texts(project.read()))


@pytest.mark.parametrize(
    "calls",
    [
        [cell("len(xs)"), cell("xs = xs[1:]"), cell("len(xs)")],
        [
            cell(
                "from IPython.display import clear_output\nfor x in xs: clear_output(wait=True); print(x)"
            )
        ],
        [cell("display(1, display_id=True).update(2)")],
        [cell("_ = open('old.csv', 'w').write('same')")],
        [python("print('to start with')")],
    ],
    ids=range(5),
)
def test_an_unchanged_notebook_is_current_in_a_clone_elsewhere(calls, project, provider):
    set_up = (
        "import pathlib, time\nxs = [1, 2]; start = time.time(); DATA = pathlib.Path.cwd().parent"
    )
    project.write(set_up, "%%agent\nWork in DATA", name="one/n/a.ipynb")
    (project.folder / "one/n/old.csv").write_text("same")
    provider.will(together(*calls), "To start with, it is done.")
    project.run(name="one/n/a.ipynb")
    (project.folder / "one/n/old.csv").unlink()
    (project.folder / "one").rename(project.folder / "two")
    said = project.run(name="two/n/a.ipynb")
    assert ", current." in said and "unverified" not in said


def test_a_record_that_changes_during_the_run_is_not_overwritten(project, provider):
    change = "import os\nif os.path.exists('a.pikuri.json'): open('a.pikuri.json', 'a').write(' ')"
    project.write(change, "%%agent\nGo")
    provider.will("One", "Two")
    project.run()
    project.run()
    assert "a.run1.ipynb" in project.run("--replay", "live")
    assert (project.folder / "a.pikuri.json").read_text().endswith("\n  ")


def test_a_new_notebook_does_not_replay_a_deleted_namesakes_record(project, provider):
    path = project.write("%%agent\nExplain")
    provider.will("The old one", "The new one")
    project.run()
    path.write_text(project.write("%%agent\nExplain").read_text().replace('"c0"', '"new"'))
    assert "The new one" in project.run()


def test_owned_cells_are_remembered_across_rewordings(project, provider):
    project.write("%%agent\nFirst")
    provider.will(cell("x = 1"), "Added", "Nothing to do", "Still nothing")
    for prompt in ("First", "Second", "Third"):
        project.change(0, f"%%agent\n{prompt}")
        project.run()
    assert f"you wrote {project.read().cells[1].id}" in provider.requests[-1].last


def test_written_files_follow_the_umask_and_load_ext_stays_silent(project, provider):
    project.write(LOAD, "%%agent\nGo")
    provider.will("Done")
    before = os.umask(0o027)
    try:
        project.pikuri("run", "a.ipynb", "-o", "out/b.ipynb")
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in (project.folder / "out").iterdir()} == {0o640}
    assert texts(project.read("out/b.ipynb"))[0] == ""


def test_a_new_notebook_names_its_language_and_a_bad_dedent_shows_in_its_cell(project, provider):
    provider.will(cell("if 1:\n    a = 1\n  b = 2"), "Done")
    project.pikuri("run", "--prompt", "Go", "-o", "a.ipynb", "--approve", "all", expect=1)
    notebook = project.read()
    assert (
        notebook.metadata.language_info.name == "python"
        and "Added cell" in provider.requests[1].last
    )
    assert notebook.cells[-1].outputs[0].ename == "IndentationError"


def test_commands_in_a_run_neither_trust_nor_save_nor_stop_an_export(project, provider, home):
    (project.folder / "pikuri.toml").write_text("max_steps = 99")
    commands = (
        "%agent trust",
        "%agent model 'openai/x' --save",
        "%agent remember a: 1\n%agent remember b: 2",
    )
    project.write(LOAD, *commands, "%%agent\nGo")
    provider.will(call("write", path="n.txt", content="x"), "Done")
    project.run()
    assert provider.requests[0].body["model"] == "x"
    assert not (home / "pikuri.toml").exists() and not (home / "trusted-v1").exists()
    project.pikuri("export", "a.ipynb", "-o", "b.ipynb")
    assert [c.source for c in project.read("b.ipynb").cells] == [
        "> Go",
        "*Done once, and not repeated here: write.*",
        "Done",
    ]

"""`read`, `write`, `edit`, `grep` and `glob`, on real files."""

import os
import stat
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from support import provider as model

from jupyter_pikuri.agent.events import Changed
from jupyter_pikuri.testing import call
from jupyter_pikuri.tools.changes import undo_files


def edit(old, new, path="a.txt"):
    return call("edit", path=path, old_string=old, new_string=new)


def mined(rig, reply):
    """The result that the file miner gets."""
    rig.run(call("agent", persona="file_miner", task="Look"), reply)
    return rig.model.requests[-2].messages[-1]["content"]


@pytest.mark.parametrize("text", ["a\nb\nc\n", "a\r\nb\r\nc\r\n", "\ufeffa\nb\nc"])
def test_read_gives_a_window_and_says_how_to_go_on(rig, work, text):
    (work / "a.txt").write_bytes(text.encode())
    assert rig.result(call("read", path="a.txt")) == "a\nb\nc"
    window = rig.result(call("read", path="a.txt", offset=1, limit=1))
    assert window.startswith("b\n[Lines 2-2 of") and window.endswith("offset=2]")
    assert "has only 3 lines" in rig.result(call("read", path="a.txt", offset=9))
    assert rig.questions == []


def test_windows_of_a_large_file_join_up(rig, work):
    lines = [f"{n} " + "é" * (n % 90) for n in range(3000)]
    (work / "a.txt").write_text("\n".join(lines))
    seen = []
    while len(seen) < len(lines):
        window = rig.result(call("read", path="a.txt", offset=len(seen), limit=9999)).split("\n")
        seen += [line for line in window if not line.startswith("[Lines")]
    assert seen == lines


def test_a_window_past_a_huge_line_takes_little_memory(rig, work):
    with (work / "big.csv").open("wb") as file:
        file.write(b"x" * 40_000)
        file.seek(2**30)
        file.write(b"\nlast\n")
    rig.run()
    tracemalloc.start()
    whole, tail = (rig.result(call("read", path="big.csv", offset=at)) for at in (0, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        whole.endswith("cut. Use Python for the rest …]\nlast") and tail == "last" and peak < 20e6
    )


def test_read_shows_images_names_binaries_and_lists_folders(rig, work):
    Image.new("RGB", (3000, 10)).save(work / "a.png")
    (work / "a.zip").write_bytes(b"PK\0\0")
    (work / "wide.csv").write_text("a,b", "utf-16")
    os.mkfifo(work / "pipe")
    rig.run(call("read", path="a.png"))
    assert rig.model.requests[-1].messages[-1]["content"][1]["type"] == "image_url"
    assert "binary file (application/zip, 4 bytes)" in rig.result(call("read", path="a.zip"))
    assert "UTF-16" in rig.result(call("read", path="wide.csv"))
    assert "no file" in rig.result(call("read", path="pipe"))
    assert rig.result(call("read", path=".")) == "a.png\na.zip\npipe\nwide.csv"


CLOSED = [".env", "sub/.env.local", ".ssh/config", ".aws/credentials", "id_rsa", "a.PEM", "pikuri.toml", "a.pikuri.json", ".mcp.json", ".streamlit/secrets.toml", ".ipynb_checkpoints/kaggle-checkpoint.json"]  # fmt: skip


def test_credentials_and_the_outside_are_out_of_bounds(rig, work):
    for name in [*CLOSED, "../outside.txt", ".env.example"]:
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text("plain" if "example" in name else "canary")
    (work / "link").symlink_to(work.parent)
    (work / "alias.txt").symlink_to(work / ".env")
    outside = ["../outside.txt", "link/outside.txt", str(work.parent / "outside.txt"), "~/x"]
    for name in [*CLOSED, *outside, "alias.txt", "sub/../.env"]:
        for reply in (
            call("read", path=name),
            call("write", path=name, content="x"),
            edit("canary", "x", name),
        ):
            assert ("outside the" if name in outside else "out of bounds") in rig.result(reply)
    assert mined(rig, call("grep", pattern="canary|plain")) == ".env.example:1: plain"
    assert mined(rig, call("glob", pattern="*")) == ".env.example"
    assert "canary" not in rig.sent and rig.questions == []


def test_as_the_root_the_home_folder_keeps_its_hidden_entries(new_rig, work, monkeypatch):
    monkeypatch.setenv("HOME", str(work))
    monkeypatch.setenv("PIKURI_HOME", str(work / "state"))
    for name in (".config/gh/hosts.yml", ".bashrc", "state/record.txt", "notes.txt"):
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text("Notes" if name == "notes.txt" else "canary")
    rig = new_rig()
    assert mined(rig, call("grep", pattern=".")) == "notes.txt:1: Notes"
    assert rig.result(call("read", path="~/notes.txt")) == "Notes"
    assert "out of bounds" in rig.result(call("read", path="~/.config/gh/hosts.yml"))
    assert rig.result(call("bash", command="grep -rs . .")).startswith(
        "Error: ./notes.txt:Notes\n[Exit"
    )


def test_a_configured_folder_is_part_of_the_workspace(new_rig, work):
    (work.parent / "data").mkdir()
    rig = new_rig(workspace=("../data",))
    assert rig.step(call("write", path="../data/a.txt", content="x")).status == "ok"
    assert rig.result(call("bash", command="cat ../data/a.txt")).startswith("x\n")


def test_write_makes_parents_keeps_the_mode_and_shows_a_diff(rig, work):
    rig.run(call("write", path="a/b/run.sh", content="one\r\n"))
    (work / "a/b/run.sh").chmod(0o751)
    rig.run(call("write", path="a/b/run.sh", content="two\r\n"))
    assert (work / "a/b/run.sh").read_bytes() == b"two\r\n"
    assert stat.S_IMODE((work / "a/b/run.sh").stat().st_mode) == 0o751
    assert [q.text for q in rig.questions] == ["Create a/b/run.sh?", "Overwrite a/b/run.sh?"]
    assert (rig.proposals[1].before, rig.proposals[1].code) == ("one\r\n", "two\r\n")
    assert (
        undo_files([e.change for e in rig.heard.of_type(Changed)]) == "Undid the changes to 1 file."
    )
    assert list(work.iterdir()) == []


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.binary(max_size=20), st.binary(max_size=20), st.sampled_from([b"\n", b"\r\n"]))
def test_edit_leaves_every_other_byte_and_undo_restores_them(new_rig, work, head, tail, ending):
    before = b"\xef\xbb\xbf" + head + b"<one" + ending + b"two>" + tail
    (work / "a.txt").write_bytes(before)
    rig = new_rig()
    assert rig.step(edit("<one\ntwo>", "1\n2\\1")).status == "ok"
    assert (work / "a.txt").read_bytes() == b"\xef\xbb\xbf" + head + b"1" + ending + b"2\\1" + tail
    undo_files([e.change for e in rig.heard.of_type(Changed)])
    assert (work / "a.txt").read_bytes() == before


def test_edit_tells_no_match_from_several_and_shows_only_the_hunk(rig, work):
    (work / "a.txt").write_text("aaa\n" + "line\n" * 500 + "end\n")
    assert "is not in a.txt" in rig.result(edit("x", "y"))
    assert "occurs 2 times" in rig.result(edit("aa", "y"))
    assert "is empty" in rig.result(edit("", "y"))
    rig.run(edit("end", "END"))
    assert rig.proposals[-1].code == "[from line 499]\nline\nline\nline\nEND\n"


def test_nothing_clobbers_what_the_user_wrote(new_rig, work):
    path = work / "a.txt"
    path.write_text("one")
    rig = new_rig(answers=[lambda: path.write_text("one, typed meanwhile") and "y", "y"])
    rig.run(call("read", path="a.txt"))
    path.write_text("one, changed")
    assert "changed since you read it" in rig.result(call("write", path="a.txt", content="x"))
    rig.run(call("read", path="a.txt"))
    assert "Nothing was done" in rig.result(edit("one", "two"))
    rig.run(call("read", path="a.txt"), edit("one", "two"))
    assert path.read_text() == "two, typed meanwhile"
    path.write_text("mine")
    assert "Left as it was changed since: a.txt" in undo_files(
        [e.change for e in rig.heard.of_type(Changed)]
    )
    assert path.read_text() == "mine"


def test_a_masked_key_is_not_written_back(rig, work, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "made-up-key-1234")
    (work / "a.txt").write_text("key = made-up-key-1234")
    seen = rig.result(call("read", path="a.txt"))
    assert "would destroy" in rig.result(call("write", path="a.txt", content=f"{seen}\nx = 1"))
    assert (work / "a.txt").read_text() == "key = made-up-key-1234"


def test_grep_and_glob_take_patterns_and_are_not_the_parents(rig, work):
    for name in ("src/a.py", "src/deep/b.py", "c.csv", "node_modules/d.py"):
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text("one\r\ntwo\r\n")
    assert mined(rig, call("glob", pattern="src/**/*.py")) == "src/a.py\nsrc/deep/b.py"
    assert mined(rig, call("grep", pattern="^two$", glob="*.csv")) == "c.csv:2: two"
    assert "not a valid regular" in mined(rig, call("grep", pattern="("))
    assert "no tool named 'grep'" in rig.result(call("grep", pattern="one"))


def test_in_a_kernel_a_turns_files_are_undone_and_the_notebook_is_spared(
    new_kernel, project, provider
):
    prompt = "%%agent --approve all\nGo"
    notebook = project.write(prompt)
    saved, kernel = notebook.read_bytes(), new_kernel()
    (project.folder / "a.txt").write_text("one")
    provider.will(
        model.call("edit", path="a.txt", old_string="one", new_string="<b>two"),
        model.call("write", path="a.ipynb", content="{}"),
        model.call("bash", command="echo > a.ipynb; rm a.ipynb"),
        "Done",
    )
    html = kernel.do(prompt).html
    assert "&lt;b&gt;two</ins>" in html and "open notebook" in provider.requests[2].last
    assert notebook.read_bytes() == saved
    (project.folder / "a.txt").write_text("<b>two")
    assert "from the record" in kernel.do(prompt).text and len(provider.requests) == 4
    assert "Undid the changes to 1 file" in kernel.do("%agent undo").printed
    assert (project.folder / "a.txt").read_text() == "one"


def test_an_answer_from_a_file_is_outdated_when_the_file_changes(project, provider):
    project.write("%load_ext jupyter_pikuri", "%%agent\nWhat do the notes say?")
    (project.folder / "NOTES").write_text("one")
    provider.will(
        model.call("agent", persona="file_miner", task="Look"),
        model.call("read", path="NOTES"),
        "One",
        "One",
    )
    project.run()
    (project.folder / "NOTES").write_text("two")
    assert "the file NOTES has changed" in project.run(expect=3)


def test_files_from_excel_keep_their_form_or_say_why_not(rig, work):
    (work / "a.csv").write_bytes(b"\xef\xbb\xbfname\r\nAda\r\n")
    rig.run(call("read", path="a.csv"), call("write", path="a.csv", content="name\nZoë\n"))
    assert (work / "a.csv").read_bytes() == "\ufeffname\r\nZoë\r\n".encode()
    (work / "a.txt").write_bytes("name\r\nJosé".encode("cp1252"))
    assert "not UTF-8" in rig.result(edit("name", "prénom"))


def test_the_target_of_a_linked_env_file_is_closed_too(rig, work):
    (work / "prod").write_text("canary")
    (work / ".env").symlink_to("prod")
    assert "out of bounds" in rig.result(call("read", path="prod"))


def test_glob_takes_braces_absolute_patterns_and_linked_data(new_rig, work):
    (work.parent / "data").mkdir()
    (work / "data").symlink_to(work.parent / "data")
    (work / "data/a.csv").write_text("foo")
    (work / "b.tsv").write_text("foo", "utf-16")
    rig = new_rig(workspace=("../data",))
    assert mined(rig, call("glob", pattern=f"{work}/**/*.{{csv,tsv}}")) == "b.tsv\ndata/a.csv"
    assert (
        mined(rig, call("grep", pattern="foo"))
        == "data/a.csv:1: foo\n[Not searched: 1 binary or UTF-16 file.]"
    )


def test_a_fix_to_an_imported_module_says_that_it_is_stale_and_reruns(project, provider):
    (project.folder / "team.py").write_text("def load(): return -1")
    project.write("from team import load\nx = load()", "%%agent\nWhy is x negative?")
    provider.will(model.call("edit", path="team.py", old_string="-1", new_string="100"), "Fixed")
    project.run()
    assert all(
        text in provider.requests[0].last
        for text in ("Files here: team.py", "function() from team")
    )
    assert "keeps the old team" in provider.requests[1].last and "as history" in project.run()


def test_a_file_that_a_later_turn_mended_fails_no_rerun(project, provider):
    (project.folder / "conf.yml").write_text("a: 1")
    project.write("%%agent\nLook", "%%agent\nMend it")
    provider.will(
        model.call("read", path="conf.yml"),
        "It is 1",
        model.call("edit", path="./conf.yml", old_string="1", new_string="2"),
        "Done",
    )
    project.run()
    assert "conf.yml was changed by a later turn" in project.run("--replay", "replay")
    (project.folder / "conf.yml").write_text("a: 3")
    project.run(expect=3)

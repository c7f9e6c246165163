"""The agent at work on real cells in JupyterLab."""

import re
import threading

import nbformat
import pytest
from playwright.sync_api import expect
from support.lab import MODEL, PANEL, WAIT, Lab, both_kernels
from support.provider import Say, call, cell, edit, together

ASK, ALL = "%%agent\nGo", "%%agent --approve all\nGo"


def held(reply):
    """A reply that waits for its gate."""
    gate = threading.Event()
    reply.text = ["Thinking", gate]
    return reply, gate


def done(lab, index, text="Done"):
    expect(lab.output(index).locator(".pk-turn:not(.pk-live)")).to_contain_text(text)
    lab.wait_until_idle()


@both_kernels
def test_added_cells_run_once_stream_and_stay_valid_and_trusted(kernel_name, lab, provider):
    plot = "import matplotlib.pyplot as plt\nruns += 1\nplt.figure(figsize=(4, 1.5)); plt.plot([1, 3]);"
    provider.will(
        together(cell("## Trend", cell_type="markdown"), cell(f"{WAIT}\n41 + 1"), cell(plot)),
        "Done",
    )
    lab.open(["runs = 0", ALL, "runs, Out[3]"], kernel_name).run_all()
    expect(lab.output(3)).to_have_text("Waiting")
    expect(lab.cell(3).locator(".jp-InputPrompt")).to_have_text("[*]:")
    lab.path.with_name("go").touch()
    expect(lab.output(5)).to_contain_text("(1, 42)")
    lab.wait_until_idle()
    lab.screenshot("cells-added")
    cells = lab.save().cells
    assert [c.get("execution_count") for c in cells] == [1, 2, None, 3, 4, 5]
    assert [o.output_type for o in cells[3].outputs] == ["stream", "execute_result"]
    assert cells[3].outputs[0].text == "Waiting\n" and "image/png" in cells[4].outputs[0].data
    assert f"[Added cell {cells[4].id}]" in provider.requests[1].last
    lab.visit(lab.path)
    assert lab.page.evaluate(
        f"[...{PANEL}.model.cells].every((c) => c.type !== 'code' || c.trusted)"
    )


def test_fixing_an_error_takes_two_calls_and_one_approval(lab, provider):
    data = "import pandas as pd\nsales = pd.DataFrame({'revenue': [3, 4]})"
    provider.will(edit("c1", "'Revenue'", "'revenue'"), "The column is lower case.")
    lab.open([data, "total = sales['Revenue'].sum()\nprint(total)", "print(total * 2)"]).run_all()
    lab.button("Fix with agent").click()
    proposal = lab.cell(1).locator(".pk-proposal")
    expect(proposal.locator(".cm-changedText")).to_have_text("revenue")
    expect(lab.log.locator("del")).to_have_text("Revenue")
    expect(proposal).to_be_in_viewport()
    lab.screenshot("proposal-light")
    lab.theme("Dark")
    lab.screenshot("proposal-dark")
    lab.theme("Light")
    assert "'Revenue'" in lab.sources()[1]
    proposal.get_by_role("button", name="Allow").click()
    lab.finished()
    expect(lab.output(1)).to_have_text("7")
    expect(lab.log).to_contain_text("were not rerun: #3 (total)")
    expect(lab.button("Fix with agent")).to_have_count(0)
    lab.screenshot("fixed")
    first, second = (request.last for request in provider.requests)
    assert (
        "{'revenue': int64}" in first and "[c1] #2 failed:\n```\ntotal = sales['Revenue']" in first
    )
    assert "Latest error, from [c1]:" in first and first.count("KeyError") == 1
    assert second.startswith("7\n") and "[c2] #3 (total)" in second


def test_the_user_amends_code_before_allowing_it(lab, provider):
    provider.will(edit("c0", "1", "2"), cell("y = 5"), "Done")
    lab.open(["x = 1", ASK]).run_all()
    lab.cell(0).get_by_label("Proposed edit").click()
    lab.page.keyboard.press("End")
    lab.page.keyboard.type("0")
    expect(lab.output(1).locator("ins")).to_have_text("20")
    lab.output(1).get_by_role("button", name="Allow", exact=True).click()
    lab.page.get_by_text("Change the code first").click()
    lab.page.get_by_label("Code", exact=True).fill("print(x + 1)")
    lab.screenshot("amending")
    lab.button("Allow").click()
    done(lab, 1)
    assert lab.sources() == ["x = 20", ASK, "print(x + 1)"]
    assert provider.requests[1].last.endswith("before allowing it:]\nx = 20")
    assert provider.requests[2].last.startswith("21")


@pytest.mark.parametrize("when", ["thinking", "asking"])
def test_unsaved_typing_is_never_overwritten(when, lab, provider):
    reply, gate = held(edit("c0", "x =", "y ="))
    provider.will(reply, "Done")
    lab.open(["x = 1", ASK]).run_all()
    expect(lab.output(1)).to_contain_text("Thinking")
    if when == "thinking":
        lab.type_into(0, "x = 2")
    gate.set()
    if when == "asking":
        expect(lab.cell(0).locator(".pk-proposal")).to_be_visible()
        lab.type_into(0, "x = 2")
        lab.button("Allow").first.click()
    done(lab, 1)
    assert lab.sources()[0] == "x = 2" and provider.requests[1].last.endswith("```\nx = 2\n```")
    expect(lab.output(1).locator(".pk-failed")).to_have_count(1)


def test_the_next_turn_sees_the_users_edit(lab, provider):
    provider.will(
        edit("c0", "", "a = 1\nb = 2\nc = 3"), "Done", edit("c0", "b = 2", "b = 5"), "Done"
    )
    lab.open(["", ALL, "%%agent --approve all\nMore"]).run(1)
    done(lab, 1)
    lab.type_into(0, "a = 1\nc = 3")
    lab.run(2)
    done(lab, 2)
    assert "```\na = 1\nc = 3\n```" in provider.requests[2].last
    assert "old_string is not in the cell" in provider.requests[3].last


@pytest.mark.parametrize("by", ["button", "command"])
def test_undo_restores_the_turn_and_keeps_the_users_edits(by, lab, provider):
    doomed = nbformat.v4.new_code_cell("print('b')", metadata={"tags": ["keep"], "mine": {"a": 1}})
    changes = [
        edit("c0", "'a'", "'A'"),
        cell("new = 1"),
        call("delete_cell", id="c1"),
        edit("c2", "1", "2"),
    ]
    provider.will(together(*changes), "Done", "Noted")
    lab.open(["print('a')", doomed, "both = 1", "other = 1", ALL, "%agent undo", "%%agent\nAnd?"])
    for index in (0, 1):
        lab.run(index)
    expect(lab.output(1)).to_have_text("b")
    before = lab.save().cells
    lab.run(4)
    done(lab, 3)
    assert lab.output(3).locator(".pk-diff").count() == 3
    lab.screenshot("three-changes")
    lab.type_into(1, "both = 3")
    lab.type_into(2, "other = 9")
    lab.button("Undo").click() if by == "button" else lab.run(5)
    expect(lab.page.get_by_text("Variables are not rolled back").last).to_contain_text(
        "since: cell #3"
    )
    after = lab.save().cells
    assert after[:2] == before[:2] and [c.id for c in after] == [c.id for c in before]
    assert [c.source for c in after[2:4]] == ["both = 3", "other = 9"]
    lab.run(6)
    done(lab, 6, "Noted")
    assert "The user undid your turn" in provider.requests[-1].last


def test_an_undo_cell_acts_once(lab, provider):
    provider.will(edit("c0", "1", "2"), "Done", edit("c0", "2", "3"), "Done")
    lab.open(["x = 1", ALL, "%%agent --approve all\nMore", "%agent undo"]).run_all()
    expect(lab.output(3)).to_contain_text("Undid the changes to 1 cell")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("undoes nothing")
    lab.restart()
    lab.command("notebook:clear-all-cell-outputs")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("undoes nothing")
    assert lab.sources()[0] == "x = 2"


def test_another_notebook_in_focus_and_a_rename_change_nothing(lab, provider):
    reply, gate = held(together(edit("c0", "1", "2"), cell("y = 1")))
    provider.will(reply, "Done")
    lab.open(["x = 1", ALL]).run_all()
    expect(lab.output(1)).to_contain_text("Thinking")
    lab.page.evaluate(f"window.first = {PANEL}; first.context.rename('renamed.ipynb')")
    other = lab.write(["x = 1"], name=f"{lab.path.parent.name}/other.ipynb")
    lab.command("docmanager:open", path=str(other.relative_to(lab.server.root)))
    lab.page.wait_for_function(f"{PANEL} !== first && {PANEL}.context.isReady")
    gate.set()
    lab.until(lambda: len(provider.requests) == 2)
    assert lab.sources() == ["x = 1"]
    assert lab.page.evaluate("first.model.sharedModel.cells.map((c) => c.source)") == [
        "x = 2",
        ALL,
        "y = 1",
    ]


def test_a_second_tab_on_the_same_notebook_is_left_alone(lab, provider, browser):
    provider.will(cell("y = 1"), "Done")
    lab.open(["x = 1", ALL])
    other = Lab(lab.server, browser.new_page()).visit(lab.path).open_sidebar()
    lab.run_all()
    done(lab, 1)
    assert (lab.sources(), other.sources()) == (["x = 1", ALL, "y = 1"], ["x = 1", ALL])
    other.page.context.close()


def test_the_right_one_of_two_identical_cells_among_2000(lab, provider):
    sources = [ALL] + [f"v{n} = {n}" for n in range(1, 2000)]
    sources[100] = sources[1200] = "twin = 1"
    reply, gate = held(edit("c1200", "1", "2"))
    provider.will(call("list_cells", containing="twin"), reply, "Done")
    lab.open(sources).run(0)
    expect(lab.output(0)).to_contain_text("Thinking")
    lab.page.evaluate(f"void {PANEL}.model.sharedModel.insertCell(500, {{cell_type: 'code'}})")
    gate.set()
    done(lab, 0)
    assert [(at, s) for at, s in enumerate(lab.sources()) if "twin" in s] == [
        (100, "twin = 1"),
        (1201, "twin = 2"),
    ]
    assert "2,000 cells" in provider.requests[0].last and len(provider.requests[0].last) < 4000
    assert re.findall(r"\[(\w+)\]", provider.requests[1].last) == ["c100", "c1200"]


def test_a_dropped_connection_applies_an_edit_once(lab, provider):
    reply, gate = held(together(edit("c0", "v0", "v0_"), cell("new = 1")))
    provider.will(reply, "Done")
    lab.open([f"v{n} = 1" for n in range(19)] + [ALL]).run(19)
    lab.until(lambda: provider.requests)
    # The browser's socket goes away, and JupyterLab's own reconnection brings it back.
    lab.page.evaluate(f"{PANEL}.sessionContext.session.kernel._ws.close()")
    gate.set()
    lab.until(lambda: len(provider.requests) == 2)
    assert lab.sources() == ["v0_ = 1", *(f"v{n} = 1" for n in range(1, 19)), ALL, "new = 1"]


@both_kernels
def test_after_a_reload_the_question_is_in_the_sidebar_and_resolves_once(
    kernel_name, lab, provider
):
    provider.will(cell("open('made', 'a').write('x')"), "Done")
    lab.open(["x = 1", ASK], kernel_name).run_all()
    expect(lab.button("Allow")).to_be_visible()
    lab.page.reload()
    lab.sidebar.get_by_role("button", name="Allow", exact=True).dblclick()
    lab.finished()
    assert lab.path.with_name("made").read_text() == "x" and len(lab.sources()) == 3


def test_queued_cells_never_run_their_old_source(lab, provider):
    changes = [
        edit("c2", "old", "new"),
        edit("c3", "old", "later", run=False),
        call("delete_cell", id="c4"),
    ]
    provider.will(together(*changes), "Done")
    appends = [f"log.append('old{n}')" for n in range(3)]
    lab.open(["log = []", ALL, *appends, "log"]).run_all()
    expect(lab.output(4)).to_contain_text("['new0', 'later1']")
    lab.run(2)
    lab.run(4)
    expect(lab.output(4)).to_contain_text("['new0', 'later1', 'new0']")


def test_what_the_tools_refuse(lab, provider):
    calls = [
        call("run_cell", id="c0"),
        cell("%%agent\nAgain"),
        call("delete_cell", id="c3"),
        call("run_cell", id="nope"),
        edit("c1", "a", "b"),
        edit("c2", "1", "2"),
        call("read_cell", id="c1"),
    ]
    provider.will(together(*calls), "Done")
    locked = nbformat.v4.new_code_cell("x = 1", metadata={"editable": False})
    lab.open(["%%agent\nOther", "a = a", locked, ALL]).run(3)
    done(lab, 3)
    told = [m["content"] for m in provider.requests[1].body["messages"] if m["role"] == "tool"]
    causes = [
        "calls the agent",
        "calls the agent",
        "running prompt",
        "no cell",
        "2 times",
        "locked",
        "a = a",
    ]
    assert [cause in text for cause, text in zip(causes, told, strict=True)] == [True] * 7
    assert lab.sources() == ["%%agent\nOther", "a = a", "x = 1", ALL]


@both_kernels
def test_stop_leaves_no_cell_running(kernel_name, lab, provider):
    provider.will(together(cell(WAIT), cell("later = 1")), Say("Never"))
    lab.open([ALL], kernel_name).run_all()
    expect(lab.output(1)).to_have_text("Waiting")
    lab.button("Stop").click()
    expect(lab.output(0)).to_contain_text("Agent turn cancelled.")
    expect(lab.cell(1).locator(".jp-InputPrompt")).to_have_text("[2]:")
    assert len(lab.sources()) == 2


def test_undo_does_not_make_an_untrusted_output_trusted(lab, provider):
    foreign = nbformat.v4.new_output("display_data", {"text/html": "<b>Foreign</b>"})
    provider.will(edit("c0", "1", "2"), "Done")
    lab.open(
        [nbformat.v4.new_code_cell("x = 1", outputs=[foreign]), "%%agent --approve all\nGo"]
    ).run(1)
    lab.button("Undo").click()
    expect(lab.output(0)).to_contain_text("Foreign")
    assert not lab.page.evaluate(f"{MODEL}.cells[0].getMetadata('trusted')")

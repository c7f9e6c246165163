"""The sidebar, and the conversation that it shares with `%%agent` cells."""

import re
import shutil

from playwright.sync_api import expect
from support.lab import PANEL, WAIT, both_kernels
from support.provider import HANG, Fail, Say, cell, python


def prompts(lab):
    return lab.log.locator(".pk-prompt")


def test_one_conversation_across_cells_sidebar_reload_rename_and_restart(lab, provider):
    provider.will(lambda request: "Noted")
    lab.open(
        ["n = 1", "%%agent\nThe word is plum", WAIT, "%%agent\nThird", "%agent history"]
    ).open_sidebar()
    lab.screenshot("sidebar-empty")
    lab.run(0)
    lab.run(1)
    lab.finished(1)
    lab.run(2)
    expect(lab.output(2)).to_have_text("Waiting")
    lab.say("Second 'quoted' {x}\n```")
    expect(lab.sidebar).to_contain_text("Waiting for the kernel: Second")
    lab.screenshot("sidebar-waiting")
    lab.path.with_name("go").touch()
    lab.finished(2)
    assert provider.requests[1].last.endswith("\n\nSecond 'quoted' {x}\n```")
    lab.run(3)
    lab.finished(3)
    lab.page.evaluate(f"{PANEL}.context.rename('renamed.ipynb')")
    lab.restart()
    expect(lab.sidebar).to_contain_text("The kernel was restarted")
    lab.screenshot("sidebar-restarted")
    lab.path = lab.path.with_name("renamed.ipynb")
    lab.save()
    lab.visit(lab.path).open_sidebar().say("Fourth")
    lab.finished(4)
    expect(prompts(lab)).to_contain_text(["plum", "Second", "Third", "Fourth"])
    assert all("plum" in request.text for request in provider.requests)
    assert "Earlier variables are gone" in provider.requests[-1].last
    lab.run(4)
    expect(lab.output(4)).to_contain_text("You: The word is plum")


def test_an_unsaved_notebook_keeps_it_a_copy_forks_it_and_a_namesake_starts_empty(lab, provider):
    provider.will(lambda request: "Noted")
    lab.open(["x = 1"]).open_sidebar().say("Original")
    lab.finished()
    lab.restart()
    original = lab.path
    lab.visit(original).open_sidebar().say("Unsaved")
    lab.finished(2)
    lab.save()
    lab.visit(shutil.copy(original, original.with_name("copy.ipynb"))).open_sidebar().say(
        "In the copy"
    )
    lab.finished(3)
    lab.visit(original).open_sidebar()
    expect(prompts(lab)).to_have_text(["Original", "Unsaved"])
    lab.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    original.write_text(
        original.read_text().replace('"c0"', '"other"').replace('"pikuri"', '"unused"')
    )
    lab.visit(original).open_sidebar().say("Fresh")
    lab.finished(1)
    assert "Original" not in provider.requests[-1].text


def test_a_kernel_killed_mid_turn_loses_no_step(lab, provider):
    provider.will(python("6 * 7"), python("import os; os.kill(os.getpid(), 9)"), "Back")
    lab.open(["x = 1"]).open_sidebar()
    lab.sidebar.get_by_label("Approval policy").select_option("all")
    lab.say("Crash")
    expect(lab.page.locator(".jp-Dialog")).to_contain_text("appears to have died")
    lab.page.locator(".jp-Dialog button.jp-mod-accept").click()
    expect(lab.log).to_contain_text("The kernel stopped during this turn")
    expect(lab.log.locator(".pk-stopped")).to_have_count(1)
    lab.screenshot("sidebar-killed")
    lab.say("Again")
    lab.finished(2)
    assert "42" in provider.requests[-1].text and "cut short" in provider.requests[-1].last


@both_kernels
def test_approve_steer_and_stop(kernel_name, lab, provider):
    provider.will(cell(WAIT), Say(["In euros", HANG]))
    lab.open(["first = 1", "second = 2"], kernel_name).open_sidebar().say("Go")
    lab.sidebar.get_by_role("button", name="Allow", exact=True).click()
    expect(lab.output(1)).to_have_text("Waiting")
    lab.say("Use euros")
    expect(lab.sidebar).to_contain_text("Queued: Use euros")
    lab.screenshot("sidebar-steering")
    lab.path.with_name("go").touch()
    expect(lab.log).to_contain_text("In euros")
    assert "Use euros" in provider.requests[1].last
    lab.sidebar.get_by_role("button", name="Stop").click()
    lab.finished()
    assert provider.hung_up.wait(10)
    lab.log.get_by_role("button", name="Go to cell").click()
    assert lab.page.evaluate(f"{PANEL}.content.activeCellIndex") == 1
    lab.log.get_by_role("button", name="Undo").click()
    expect(lab.log).to_contain_text("Undid the changes to 1 cell")
    assert lab.sources() == ["first = 1", "second = 2"]


def test_a_waiting_message_survives_a_failing_cell_and_a_reload_and_can_be_taken_back(
    lab, provider
):
    provider.will("Answered")
    lab.open([f"{WAIT}\n1 / 0"]).open_sidebar().run_all()
    expect(lab.output(0)).to_have_text("Waiting")
    lab.say("Mine")
    lab.sidebar.get_by_role("button", name="Take this message back").click()
    expect(lab.composer).to_have_value("Mine")
    lab.composer.press("Enter")
    lab.page.reload()
    lab.page.wait_for_function(f"window.jupyterapp && {PANEL}?.context?.isReady")
    lab.open_sidebar()
    expect(lab.composer).to_have_value("Mine")
    lab.composer.press("Enter")
    lab.path.with_name("go").touch()
    lab.finished()
    assert len(provider.requests) == 1


def test_mentions_selection_and_cell_commands(lab, provider):
    provider.will(lambda request: "Noted")
    lab.open(["sales = [1, 2]\nprint(len(sales))", "other = 1"]).run_all()
    lab.path.with_name("sales 2024.csv").write_text("region,total\n")
    lab.open_sidebar().composer.press_sequentially("See @sal")
    options = lab.sidebar.get_by_role("listbox").get_by_role("option")
    expect(options).to_contain_text(["list of 2 int", "sales 2024.csv", "cell:c0"])
    lab.screenshot("sidebar-mentions")
    for key in ("ArrowDown", "Enter"):
        lab.composer.press(key)
    expect(lab.composer).to_have_value('See @"sales 2024.csv" ')
    lab.cell(0).locator(".cm-line").first.dblclick(position={"x": 15, "y": 8})
    lab.composer.focus()
    expect(lab.sidebar).to_contain_text("With your selection: sales")
    lab.composer.press("Enter")
    lab.finished()
    assert (
        "'region,total'" in provider.requests[0].last
        and "selected:\n```\nsales\n" in provider.requests[0].last
    )
    lab.cell(0).locator(".jp-InputPrompt").click(button="right")
    lab.page.get_by_text("Explain Cell with Agent").click()
    lab.finished(2)
    assert "Output of [c0]:\n2" in provider.requests[1].last
    lab.cell(1).locator(".cm-line").click()
    lab.page.keyboard.press("Control+Shift+Comma")
    expect(lab.composer).to_have_value("Edit @cell:c1: ")
    expect(lab.composer).to_be_focused()


def test_pickers_meter_and_conversations(lab, provider, home):
    provider.will(Fail(401), lambda request: Say("Noted", tokens=(64_000, 0)))
    lab.open(["%%agent --name side\nFrom a cell"]).open_sidebar().say("Refused")
    expect(lab.log).to_contain_text("Set OPENAI_API_KEY")
    lab.sidebar.get_by_label("Model").select_option("Other…")
    lab.page.locator(".jp-Dialog input").fill("openai/gpt-4o")
    lab.page.keyboard.press("Enter")
    lab.sidebar.get_by_label("Approval policy").select_option("read-only")
    expect(lab.sidebar.get_by_label("Model")).to_have_value("openai/gpt-4o")
    lab.say("Confidential-7351")
    expect(lab.sidebar.locator(".pk-meter")).to_contain_text("Cost $0.16")
    assert provider.requests[1].tools == [
        "inspect",
        "list_cells",
        "read_cell",
        "read",
        "checklist",
        "agent",
    ]
    lab.screenshot("sidebar-meter")
    lab.sidebar.get_by_role("button", name="New named conversation").click()
    lab.page.locator(".jp-Dialog input").fill("side")
    lab.page.keyboard.press("Enter")
    expect(prompts(lab)).to_have_count(0)
    lab.run(0)
    lab.finished()
    assert "Confidential" not in provider.requests[-1].text
    lab.sidebar.get_by_role("button", name="Start this conversation anew").click()
    expect(prompts(lab)).to_have_count(0)
    lab.sidebar.get_by_label("Conversation", exact=True).first.select_option("default")
    expect(prompts(lab)).to_have_text(["Refused", "Confidential-7351"])

    def on_disk():
        return any(
            b"Confidential-7351" in path.read_bytes() for path in home.glob("conversations*")
        )

    assert on_disk()
    lab.sidebar.get_by_role("button", name="Delete this conversation").click()
    lab.page.locator(".jp-Dialog").get_by_role("button", name="Delete").click()
    expect(lab.sidebar).to_contain_text("The conversation is deleted")
    assert not on_disk()


def test_it_follows_the_active_notebook_and_names_each_obstacle(lab, provider):
    provider.will("Noted")
    lab.open(["x = 1"]).open_sidebar().say("In the first")
    lab.finished()
    obstacles = {
        "without-package": "not installed in this kernel's environment",
        "other-version": "This kernel has jupyter_pikuri 0.0.1",
        "not-python": "needs a Python kernel, and this one runs r",
    }
    for kernel, words in obstacles.items():
        path = lab.write(["x = 1"], kernel, name=f"{lab.path.parent.name}/{kernel}.ipynb")
        lab.command("docmanager:open", path=str(path.relative_to(lab.server.root)))
        expect(lab.sidebar).to_contain_text(words)
        lab.screenshot(f"sidebar-{kernel}")
    lab.page.evaluate(f"{PANEL}.sessionContext.shutdown()")
    expect(lab.sidebar).to_contain_text("This notebook has no kernel")
    lab.screenshot("sidebar-no-kernel")
    lab.command("docmanager:open", path=str(lab.path.relative_to(lab.server.root)))
    expect(prompts(lab)).to_have_text(["In the first"])
    lab.page.evaluate("[...jupyterapp.shell.widgets('main')].forEach((widget) => widget.dispose())")
    expect(lab.sidebar).to_contain_text("Open a notebook")
    lab.screenshot("sidebar-no-notebook")


def test_a_cell_in_a_kernel_without_the_package_says_so(lab):
    lab.open(["%%agent\nHi"], "without-package").run_all()
    expect(lab.page.locator(".jp-toast-message")).to_contain_text("not installed in this kernel")


def test_a_dead_kernel_and_the_settings(lab, provider):
    provider.will("Noted")
    lab.open(["%load_ext jupyter_pikuri", "1 / 0"]).open_sidebar().run_all()
    expect(lab.button("Fix with agent")).to_be_visible()
    expect(lab.output(0)).to_have_text("")
    save = "text => jupyterapp.serviceManager.settings.save('jupyter_pikuri:plugin', text)"
    lab.page.evaluate(save, '{"fixButtons": false, "enterSends": false}')
    try:
        lab.save()
        lab.visit(lab.path).open_sidebar().say("One")
        expect(lab.composer).to_have_value("One\n")
        expect(lab.page.locator(".pk-fix")).to_be_attached()
        expect(lab.page.locator(".pk-fix")).to_be_hidden()
        lab.composer.press("Shift+Enter")
        lab.finished()
    finally:
        lab.page.evaluate(save, "{}")
    # The server says this once it has given up restarting a kernel.
    lab.page.evaluate(f"{PANEL}.sessionContext.session.kernel._updateStatus('dead')")
    expect(lab.sidebar).to_contain_text(re.compile("has died|has no kernel"))
    lab.screenshot("sidebar-dead")

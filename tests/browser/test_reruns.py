"""Restart and Run All in JupyterLab."""

import json

from playwright.sync_api import expect
from support.lab import PANEL
from support.provider import call, cell, edit, python

LOAD = "import pandas as pd\ndf = pd.read_csv('data.csv'); runs = 0"
CLEAN = "df = df.dropna(); runs += 1\nlen(df)"


def run_all_afresh(lab):
    lab.restart()
    lab.command("notebook:clear-all-cell-outputs")
    lab.run_all()


def test_run_all_replays_goes_outdated_and_asks_again(lab, provider):
    lab.open([LOAD, "%%agent --approve all\nClean df", "len(df), runs"])
    lab.path.with_name("data.csv").write_text("a,b\n1,2\n3,\n")
    provider.will(python("df.isna().sum()"), cell(CLEAN), "One row is left")
    lab.run_all()
    expect(lab.output(3)).to_contain_text("(1, 1)")
    run_all_afresh(lab)
    expect(lab.output(3)).to_contain_text("(1, 1)")
    expect(lab.output(1)).to_contain_text("current")
    lab.screenshot("replay-current")
    lab.command("notebook:clear-all-cell-outputs")
    lab.run(1)
    expect(lab.output(1)).to_contain_text("current")
    assert len(lab.sources()) == 4 and len(provider.requests) == 3
    expect(lab.open_sidebar().log.locator(".pk-prompt")).to_have_count(1)

    lab.path.with_name("data.csv").write_text("a,b\n1,2\n3,4\n")
    run_all_afresh(lab)
    expect(lab.output(3)).to_contain_text("(2, 1)")
    expect(lab.output(1)).to_contain_text("outdated: df has changed")
    expect(lab.log).to_contain_text("This answer is outdated")
    lab.screenshot("replay-outdated")
    assert len(provider.requests) == 3
    added = lab.save().cells[2].id
    provider.will(call("run_cell", id=added), "Two rows are left")
    lab.button("Ask again").click()
    expect(lab.output(1)).to_contain_text("Two rows are left")
    assert (
        f"you wrote {added}" in provider.requests[3].last
        and "One row" not in provider.requests[3].text
    )
    lab.finished(1)


def test_a_fix_is_history_a_rename_moves_the_record_and_undo_drops_the_turn(lab, provider):
    provider.will(edit("c0", "0", "2"), "Fixed")
    lab.open(["x = 1 / 0", "%agent fix --approve all", "x"]).run(0)
    expect(lab.button("Fix with agent")).to_be_visible()
    lab.run(1)
    expect(lab.button("Undo")).to_be_visible()
    lab.page.evaluate(f"{PANEL}.context.rename('renamed.ipynb')")
    record = lab.path.with_name("renamed.pikuri.json")
    lab.until(record.exists)
    run_all_afresh(lab)
    expect(lab.output(2)).to_contain_text("0.5")
    expect(lab.output(1)).to_contain_text("as history")
    assert len(provider.requests) == 2 and not lab.path.with_name("analysis.pikuri.json").exists()
    lab.command("pikuri:undo")
    lab.until(lambda: json.loads(record.read_text())["turns"] == [])
    assert lab.sources()[0] == "x = 1 / 0"

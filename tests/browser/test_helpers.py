"""Sub-agents, files, the shell, tasks and agent types, as a person sees them."""

from playwright.sync_api import expect
from support.provider import call, together


def test_a_long_job_with_nested_approvals(lab, provider, site):
    site.pages["/"] = "Adélie: 4 kg"
    lab.open(
        [
            f"%load_ext jupyter_pikuri\n%config Pikuri.web_allow = '{site.host}'\nfrom jupyter_pikuri import Persona\nscribe = Persona('scribe', 'Takes notes', ['write'])",
            "%%agent\nLook up their weight, and note it",
        ]
    )
    provider.will(
        together(
            call("checklist", items=["[>] Look it up", "Note it"]),
            call("agent", persona="researcher", task="Find the weight, for Ada"),
        ),
        call("fetch", url=site.url),
        "They weigh **4 kg**.",
        together(
            call("checklist", items=["[x] Look it up", "[>] Note it"]),
            call("agent", persona="scribe", task="Note 4 kg"),
        ),
        call("write", path="notes.md", content="# Notes\n\n4 kg\n"),
        "Noted",
        call("bash", command="wc -l notes.md"),
        "About 4 kg. It is in `notes.md`.",
    )
    lab.open_sidebar().run_all()
    turn = lab.output(1)
    for place in (turn, lab.log):
        expect(place.get_by_role("group", name="Tasks")).to_contain_text("▶ Look it up")
    turn.get_by_text("Change the code first").click()
    turn.get_by_label("Code").fill("Find the weight")
    lab.button("Allow").click()
    expect(turn.locator(".pk-nested .pk-needs-approval")).to_contain_text("notes.md")
    lab.screenshot("nested-approval")
    assert (
        provider.requests[1].last == "Find the weight"
        and not lab.path.with_name("notes.md").exists()
    )
    lab.button("Allow").click()
    expect(turn).to_contain_text("Run this in the sandbox?")
    lab.button("Allow").click()
    lab.finished()
    expect(turn.get_by_role("link", name=site.url)).to_be_visible()
    turn.locator("summary").first.click()
    lab.screenshot("long-job")
    turn.get_by_role("button", name="Undo").click()
    lab.until(lambda: not lab.path.with_name("notes.md").exists())
    provider.will("Hello there")
    lab.sidebar.get_by_label("Agent type").select_option("assistant")
    expect(lab.log).not_to_contain_text("4 kg")
    lab.say("Hello")
    expect(lab.log).to_contain_text("Hello there")
    assert (
        provider.requests[-1].tools == ["web_search"] and "weight" not in provider.requests[-1].text
    )
    lab.screenshot("assistant")
    lab.sidebar.get_by_label("Agent type").select_option("notebook")
    lab.restart()
    expect(lab.log.locator(".pk-nested")).to_have_count(2)

"""Skills, rules, plugins and the checklist."""

import pytest
from support import provider as model
from support.agents import text_of, tools_of

from jupyter_pikuri.agent.events import Notice
from jupyter_pikuri.testing import call


def skill(root, name, description="Does things", body="Body", place=".claude", text=None):
    (folder := root / place / "skills" / name).mkdir(parents=True)
    text = text or f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
    (folder / "SKILL.md").write_bytes(text.encode())
    return folder


def test_skills_are_listed_loaded_and_run(new_rig, work):
    user = work.parent / "user"
    assert "skill" not in new_rig().agent.tools
    skill(user, "plots", "From home")
    skill(
        work,
        "plots",
        text="\ufeff---\r\nname: plots\r\ndescription: >\r\n  House style:\r\n  folded\r\n---\r\nUse teal.",
        place=".pikuri",
    )
    skill(work, "broken", "a: b: c", place=".agents")
    skill(work, "deploy", "Ships\ndisable-model-invocation: true")
    skill(work, "bare", text="No front matter")
    folder = skill(user, "tidy", place=".agents")
    (folder / "run.sh").write_text("echo Tidied")
    rig = new_rig()
    assert rig.agent.system_prompt.endswith("- plots: House style: folded\n- tidy: Does things")
    assert rig.result(call("skill", name="plots")).startswith("Use teal.")
    assert str(folder) in rig.result(call("skill", name="tidy"))
    assert "Tidied" in rig.result(call("bash", command=f"sh {folder}/run.sh"))
    assert rig.step(call("bash", command=f"touch {folder}/x")).status == "error"
    assert [n.text.split(":")[0] for n in rig.heard.of_type(Notice)] == [
        "The skill bare is skipped",
        "The skill broken is skipped",
    ]


def test_of_many_skills_the_model_picks_one_candidate_or_none(new_rig, work):
    for number in range(200):
        skill(work, f"filler-{number}", f"Handles topic{number} in the usual manner")
    skill(work, "churn", "Forecasting customer churn", "Use survival curves.")
    skill(work, "weather", "Forecasts of rain")
    rig = new_rig()
    assert "filler" not in rig.agent.system_prompt
    assert rig.run("Hi", prompt='Hello "there" AND (').usage.calls == 1
    rig.run("none", "Hi", prompt="Forecast sales")
    assert "survival" not in rig.sent
    assert rig.run("`churn`", "Hi", prompt="Forecast which customers leave").usage.calls == 2
    choice, turn = rig.model.requests[-2:]
    assert (
        "weather:" in text_of(choice) and "filler" not in text_of(choice) and tools_of(choice) == []
    )
    assert "Use survival curves." in turn.messages[-1]["content"]


def test_a_clones_links_lead_nowhere(new_rig, work):
    outside = skill(work.parent, "private", "canary", "canary")
    (work / ".claude/skills").mkdir(parents=True)
    (work / ".claude/skills/a").symlink_to(outside)
    (work / "AGENTS.md").symlink_to(outside / "SKILL.md")
    rig = new_rig()
    rig.run(call("read", path=str(outside / "SKILL.md")))
    assert "canary" not in rig.sent and len(rig.heard.of_type(Notice)) == 2


def test_rules_join_the_prompt_and_the_status(
    new_rig, new_kernel, provider, tmp_path, work, monkeypatch
):
    (own := tmp_path / "own").mkdir()
    (own / "AGENTS.md").write_text("Be terse.")
    for folder in (".git", "sub"):
        (work / folder).mkdir()
    (tmp_path / "AGENTS.md").write_text("Not ours...")
    (work / "AGENTS.md").write_text("Use polars.")
    (work / "sub/AGENTS.md").write_text("Near. " + "x" * 50_000)
    monkeypatch.setenv("PIKURI_HOME", str(own))
    prompt = new_rig(work / "sub").agent.system_prompt
    assert "Be terse.\n\nUse polars.\n\nNear." in prompt and len(prompt) < 13_000
    assert "polars" not in new_rig(type="assistant").agent.system_prompt
    skill(tmp_path, "plots")
    status = new_kernel().do("%agent status").printed
    assert "AGENTS.md (11 characters)" in status and "plots" in status


def test_a_package_adds_parts_once_it_is_enabled(new_rig, tmp_path, monkeypatch):
    (info := tmp_path / "packages" / "birds-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: birds\nVersion: 1")
    (info / "entry_points.txt").write_text(
        "[jupyter_pikuri]\nbirds = bird_parts:PARTS\nbad = bird_parts:NONE"
    )
    (info.parent / "bird_parts.py").write_text(
        "from jupyter_pikuri import Extension, Persona, tool\n"
        "class Latin(Extension):\n    def configure(self, c): c.append_system_prompt('Use Latin names.')\n"
        "@tool\ndef wingspan(bird: str): return 2\n"
        "PARTS = [wingspan, Latin, Persona('birder', 'Watch.', ['wingspan'])]"
    )
    monkeypatch.syspath_prepend(info.parent)
    assert "wingspan" not in new_rig().agent.tools
    rig = new_rig(plugins=("birds",))
    assert rig.result(call("wingspan", bird="tern")) == "2" and "Latin" in rig.agent.system_prompt
    assert "birder" in rig.agent.tools["agent"].description
    for name, cause in (("bad", "failed to load"), ("fish", "Installed: bad, birds")):
        with pytest.raises(ValueError, match=cause):
            new_rig(plugins=(name,))


def test_the_checklist_shows_once_as_it_last_stood(kernel, provider):
    provider.will(
        model.call("checklist", items=["[>] Load", "<b>Plot"]),
        model.call("checklist", items=["- [X] Load", "[>] <b>Plot"]),
        "Done",
    )
    ran = kernel.do("%%agent --approve ask\nGo")
    assert ran.html.count("Load") == 1 and "✓ Load" in ran.html and "▶ &lt;b&gt;Plot" in ran.html
    assert "from model knowledge" in ran.text and provider.requests[2].last == "1 of 2 done."

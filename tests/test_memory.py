"""Facts and earlier conversations."""

import sys
import threading
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import provider as model
from support.agents import text_of
from support.kernels import wait_for

from jupyter_pikuri import (
    ConversationSummarizer,
    EpisodicMemory,
    MessageEnhancer,
    ModelError,
    SemanticMemory,
)
from jupyter_pikuri.agent.events import Notice
from jupyter_pikuri.testing import ScriptedModel, call


@pytest.fixture
def facts(tmp_path):
    return SemanticMemory(tmp_path / "facts.sqlite")


@pytest.fixture
def episodes(tmp_path):
    return EpisodicMemory(tmp_path / "episodes.sqlite")


@pytest.fixture
def remembering(new_rig, facts, episodes):
    def build(parts=(), embeddings="none", **options):
        both = {"semantic_memory": facts, "episodic_memory": episodes}
        return new_rig(parts=both | dict(parts), embeddings=embeddings, **options)

    return build


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*.sqlite*"))


def test_a_fact_needs_approval_and_is_recalled_once_when_a_prompt_touches_it(remembering):
    rig = remembering(answers=["n", "y"])
    assert "memory_read" not in rig.agent.tools
    for value in ("in pounds", "in euros", "in cents"):
        rig.run(call("memory_write", key="Revenue", value=value))
    assert rig.proposals[-1].before == "Revenue: in euros"
    later = remembering()
    later.run(prompt="What is the mean price?")
    assert "cents" not in later.sent
    assert [later.run(prompt="Plot revenues").usage.calls for _ in range(2)] == [1, 1]
    assert (
        text_of(later.model.requests[-1]).count("Revenue: in cents") == 1
        and "euros" not in later.sent
    )


def test_any_text_is_a_safe_query(facts):
    facts.remember("revenue", "in cents")

    @given(st.text() | st.sampled_from(['"', "a AND", "text:", "NEAR(", "*", "\0", "\ud800"]))
    def check(text):
        assert [fact.key for fact in facts.search(f"revenue {text}")] == ["revenue"]

    check()


def test_the_assistant_recalls_only_its_own_and_what_is_shareable(remembering, facts):
    facts.remember("salary", "canary")
    remembering().run("canary", prompt="Salary?")
    assert "memory_read" not in remembering(type="assistant").agent.tools
    facts.remember("salary words", "say pay", shareable=True)
    remembering(type="assistant").run("It is Latin", prompt="Where is the word salary from?")
    rig = remembering(type="assistant")
    found = rig.run(call("memory_read", query="salary"), prompt="Salary").steps[0].result
    assert "say pay" in found and "It is Latin" in found and "canary" not in rig.sent
    assert list(rig.agent.tools) == ["memory_read", "web_search"]


def test_a_broken_memory_is_said_once_and_the_agent_carries_on(remembering, facts, episodes):
    for store in (facts, episodes):
        store.path.write_text("Not a database" * 100)
    rig = remembering()
    assert [rig.run().status for _ in range(2)] == ["done", "done"]
    assert [n.text[:21] for n in rig.heard.of_type(Notice)] == ["Memory is unavailable"] * 2
    assert "unavailable" in rig.result(call("memory_write", key="a", value="b"))


def test_the_enhancer_serves_retrieval_only(remembering, facts):
    facts.remember("churn", "90 days idle")
    rig = remembering({"enhancer": MessageEnhancer()})
    assert rig.run(prompt="Who left?").usage.calls == 1
    rig.run("rewritten churn query", prompt="And last year?")
    sent = rig.model.requests[-1].messages[-1]["content"]
    assert "90 days idle" in sent and sent.endswith("And last year?") and "rewritten" not in sent


def test_the_summarizer_works_in_the_background_and_is_drained_on_close(remembering, episodes):
    threads = []
    summarizer = ConversationSummarizer(
        ScriptedModel(
            lambda r: threads.append(threading.current_thread()) or "About seabirds", cost=0.5
        )
    )
    rig = remembering({"summarizer": summarizer})
    rig.run("344", prompt="How many penguins?")
    assert threads == []
    rig.agent.close()
    assert threads[0] is not threading.current_thread() and summarizer.usage.cost == 0.5
    assert "About seabirds" in episodes.search("seabird")[0].text


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="onnxruntime has no wheels for it.")
def test_embeddings_find_what_shares_no_word(remembering, facts):
    facts.remember("revenue", "stored in cents")
    facts.remember("penguins", "weighed in grams")
    asked = call("memory_read", query="money units of income")
    assert remembering().result(asked) == "Nothing was found."
    assert (
        remembering(embeddings="Xenova/all-MiniLM-L6-v2").result(asked).startswith("Fact: revenue")
    )
    broken = remembering(embeddings="/no/such/model")
    assert "grams" in broken.result(call("memory_read", query="penguin"))
    assert "keywords alone" in broken.heard.of_type(Notice)[0].text


def test_in_a_kernel_memory_is_the_projects_and_forgetting_deletes(
    new_kernel, project, provider, home
):
    prompt = "%%agent\nWhich island has most albatrosses?"
    project.write(prompt, name="birds.ipynb")
    kernel = new_kernel(PIKURI_EMBEDDINGS="none", PIKURI_SUMMARIZE="1", PIKURI_APPROVE="all")
    search = model.call("memory_read", query="albatross")
    replies = iter(["Biscoe", search, "Done", "Hi"])
    provider.will(lambda request: next(replies) if request.tools else "Condensed")
    kernel.do(prompt)
    kernel.do("%agent reset")
    wait_for(lambda: "summaries" in kernel.do("%agent cost").printed)
    kernel.do("%agent remember quokkas: counted in dozens")
    kernel.do("%agent remember --everywhere Dates are counted in UTC")
    kernel.do("%%agent\nRecall, and count quokkas")
    assert (
        f"[birds.ipynb, {date.today()}]" in provider.requests[-1].last
        and "Biscoe" in provider.requests[-1].last
    )
    assert "counted in dozens" in provider.requests[-1].text
    listed = kernel.do("%agent memory").printed
    assert (
        "- quokkas: counted in dozens\n- Dates are counted in UTC (everywhere)\n2 conversations"
        in listed
    )
    kernel.do("import os; os.mkdir('other'); os.chdir('other')\n%reload_ext jupyter_pikuri")
    assert (
        kernel.do("%agent memory").printed
        == "- Dates are counted in UTC (everywhere)\n0 conversations can be searched.\n"
    )
    kernel.do("os.chdir('..')\n%reload_ext jupyter_pikuri")
    assert "Nothing was deleted. Give the whole key" in kernel.do("%agent forget counted").printed
    assert (
        "It replaces: quokkas: counted"
        in kernel.do("%agent remember quokkas: by the dozen").printed
    )
    assert b"dozen" in on_disk(home / "memory")
    kernel.do("%agent forget Quokkas")
    kernel.do("%%agent\nA word on wombats")
    kernel.do("%agent delete")
    assert not any(word in on_disk(home / "memory") for word in (b"dozen", b"wombat"))
    assert b"Biscoe" in on_disk(home / "memory")
    kernel.do("%agent forget --conversations")
    assert b"isco" not in on_disk(home / "memory")


def test_recall_survives_a_refused_call_and_finds_late_joined_or_unspaced_words(remembering, facts):
    facts.remember("revenue", "in cents")
    facts.remember("收入", "以分计")
    long = " ".join(f"word{n}" for n in range(100))
    for prompt, fact in (
        (f"{long} revenue", "in cents"),
        ("Sum netRevenue", "in cents"),
        ("按地区画出收入", "以分计"),
    ):
        rig = remembering()
        rig.run(ModelError("auth", "No key."), prompt=prompt)
        rig.run(prompt=prompt)
        assert fact in text_of(rig.model.requests[-1])


def test_a_changed_fact_outdates_an_answer_and_a_new_answer_replaces_the_old(
    project, provider, home
):
    project.write("%agent remember revenue: in cents", "%%agent\nTotal revenue?")
    provider.will("Five dollars", "Five thousand")
    project.run()
    project.change(0, "%agent remember revenue: in tens of dollars")
    assert "the fact `revenue` has changed" in project.run(expect=3)
    project.run("--replay", "refresh")
    (path,) = home.glob("memory/*/episodes.sqlite")
    assert [entry.text[-13:] for entry in EpisodicMemory(path).entries()] == ["Five thousand"]
    project.change(0, "%agent forget revenue")
    assert "unverified: it was told a fact" in project.run()


def test_facts_as_people_type_them_outlast_a_new_project_root(kernel, tmp_path):
    (inner := tmp_path / "nb").mkdir()
    kernel.do(
        f"get_ipython().magics_manager.registry['AgentMagics'].session.folder = __import__('pathlib').Path({str(inner)!r})"
    )
    for text in (
        "revenue:in dollars",
        '"revenue: in cents"',
        "Loads run at 04:00, see http://wiki",
        "--everywhere tz: UTC",
        "tz: CET",
    ):
        kernel.do(f"%agent remember {text}")
    (tmp_path / "pikuri.toml").touch()
    assert kernel.do("%agent forget --everywhere tz").printed == "Forgot: tz: UTC\n"
    listed = kernel.do("%agent memory").printed
    assert listed.startswith(
        "- revenue: in cents\n- Loads run at 04:00, see http://wiki\n- tz: CET\n0"
    )
    assert "Forgot: Loads run" in kernel.do("%agent forget loads run").printed

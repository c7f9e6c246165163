"""The embedded runtime, on a real and very small model."""

import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_pikuri import Agent, InMemoryListener, Transport
from jupyter_pikuri.agent import events
from jupyter_pikuri.models.client import tell_running_hosts
from jupyter_pikuri.models.constrained import Decoder
from jupyter_pikuri.models.download import download, on_disk

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run_python(code: str):
    """Run Python."""
    return {"17 * 23": 391}.get(code, "error")


@pytest.fixture(scope="module")
def folder():
    return on_disk(REPO) or download(REPO, lambda done, total: None)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIKURI_HOME", str(tmp_path / "own"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    yield {name: os.environ[name] for name in ("PIKURI_HOME", "HF_HUB_CACHE")}
    tell_running_hosts("stop")
    shutil.rmtree(tmp_path / "hub", ignore_errors=True)


def test_download_by_name_then_a_constrained_tool_call(empty_cache):
    heard = InMemoryListener()
    agent = Agent(
        Transport(f"local/{REPO}"),
        configure=lambda c: (c.add_tool(run_python), c.add_listener(heard)),
    )
    result = agent.run_loop("What is 17 * 23?")
    assert result.status == "done", result.reason
    assert [step.result for step in result.steps] == ["391"] and "391" in result.text
    assert len(heard.of_type(events.TextDelta)) > 1 and result.usage.cost == 0
    fractions = [event.fraction for event in heard.of_type(events.Progress) if event.fraction]
    assert any(0.2 < fraction < 0.8 for fraction in fractions)


def test_a_folder_whose_template_takes_tools(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path / "mine", copy_function=lambda a, b: os.symlink(a, b))
    path = tmp_path / "mine" / "tokenizer_config.json"
    config = json.loads(path.read_text())
    path.unlink()
    listing = "{% for t in tools or [] %}{{ t.function.description }}{% endfor %}"
    path.write_text(json.dumps(config | {"chat_template": listing + config["chat_template"]}))
    monkeypatch.chdir(tmp_path)

    def tokens_in(*tools):
        agent = Agent(Transport("local/mine", max_tokens=3), configure=lambda c: c.add_tools(tools))
        return agent.run_loop("Hi").usage.input_tokens

    assert 0 < tokens_in(run_python) - tokens_in() < 8


def test_cancelling_and_overflow(folder):
    def stop(event):
        if isinstance(event, events.TextDelta):
            agent.cancellable.cancel()

    transport = Transport(f"local/{folder}", max_tokens=50)
    agent = Agent(transport, configure=lambda c: c.add_listener(stop))
    assert agent.run_loop("Write a long story.").status == "cancelled"
    assert Agent(transport).run_loop("word " * 9000).error.kind == "overflow"


def test_plain_local_asks_before_it_downloads(empty_cache, new_kernel):
    kernel = new_kernel(PIKURI_MODEL="local", **empty_cache)
    assert "use the model local/Qwen/" in kernel.run("%%agent\nHi").error
    ran = kernel.run("%%agent\nHi", answers=["n"])
    assert "8 GB" in ran.prompts[0] and "Nothing was downloaded" in ran.error
    assert not os.path.exists(empty_cache["HF_HUB_CACHE"])


def test_a_wrong_name_or_folder_is_explained(tmp_path):
    assert "not a model's folder" in Agent(Transport(f"local/{tmp_path}")).run_loop("Hi").reason
    assert "Cannot download" in Agent(Transport("local/not a/repo/name")).run_loop("Hi").reason


@given(st.text(), st.booleans(), st.integers(1, 5))
def test_an_answer_is_decoded_whole_however_it_is_split(text, escaped, size):
    sent, decoder = json.dumps({"answer": text}, ensure_ascii=escaped), Decoder()
    deltas = [decoder.feed(sent[at : at + size], last=False) for at in range(0, len(sent), size)]
    assert "".join(delta.get("content", "") for delta in deltas) == text

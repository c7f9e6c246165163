"""The docs, the examples, the layout, and files that earlier versions stored."""

import ast
import json
import re
import runpy
import shutil
import sqlite3
import subprocess
import sys
from dataclasses import replace

import pytest
from support.kernels import ROOT

from jupyter_pikuri import AgentConfig, SemanticMemory, Settings, __version__, build_agent
from jupyter_pikuri.conversations.conversation import Conversation
from jupyter_pikuri.conversations.store import Address, MessageStore
from jupyter_pikuri.ipython.commands import COMMANDS
from jupyter_pikuri.ipython.flags import FLAGS, MEMORY_FLAGS
from jupyter_pikuri.settings import read_file
from jupyter_pikuri.testing import ScriptedModel
from jupyter_pikuri.transcript.conversation import turn_html

LAYERS = {
    "agent": set(),
    "models": {"agent"},
    "notebook": {"agent"},
    "sandbox": {"agent"},
    "tools": {"agent", "paths", "sandbox"},
    "extensions": {"agent", "paths", "sandbox", "tools", "database"},
    "replay": {"agent", "notebook", "paths", "trust"},
    "conversations": {"agent", "database", "notebook"},
    "transcript": {"agent", "conversations"},
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


EXAMPLES = [
    code for page in sorted((ROOT / "docs").glob("*.md")) for code in blocks(page, "python")
]


@pytest.mark.parametrize("code", EXAMPLES, ids=lambda code: str(len(code)))
def test_the_examples_in_the_docs_run(code, work, environment):
    subprocess.run([sys.executable, "-c", code], check=True, cwd=work, env=environment)


def test_the_docs_list_every_setting_flag_and_command():
    settings, magic = ((ROOT / "docs" / page).read_text() for page in ("settings.md", "magic.md"))
    assert runpy.run_path(ROOT / "scripts" / "list_settings.py")["TABLE"] in settings, (
        "Run make docs."
    )
    assert [f for f in FLAGS | MEMORY_FLAGS if f"`{f}" not in magic] == []
    assert [c for c in COMMANDS if f"| `%agent {c}" not in magic] == []


@pytest.mark.parametrize("page", sorted(path.name for path in (ROOT / "docs").glob("*.md")))
def test_the_settings_in_the_docs_build_an_agent_and_the_links_lead_somewhere(page, work):
    for text in blocks(page, "toml"):
        (work / "pikuri.toml").write_text(text)
        settings = replace(Settings(**read_file(work / "pikuri.toml")[0]), plugins=())
        for kind in ("notebook", *settings.types):
            config = AgentConfig(type=kind, folder=work, settings=settings)
            build_agent(llm=ScriptedModel([]), config=config).close()
    for target, anchor in re.findall(
        r"\]\(([\w.]*)#?([\w-]*)\)", (ROOT / "docs" / page).read_text()
    ):
        headings = re.findall(r"^#+ (.*)", (ROOT / "docs" / (target or page)).read_text(), re.M)
        assert anchor in (
            "",
            *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
        )


def test_the_example_notebooks_replay_and_notice_a_change(project, provider):
    shutil.copytree(ROOT / "notebooks" / "examples", project.folder / "n")
    said = project.pikuri("run", "n", "--replay", "replay", "--jobs", "2")
    assert (said.count(", current."), said.count("as history")) == (
        4,
        1,
    ) and provider.requests == []
    data = project.folder / "n" / "seattle-weather.csv"
    data.write_text(data.read_text().replace("10.9", "19.9", 1))
    assert "`weather` has changed" in project.pikuri("run", "n/report.ipynb", expect=3)


def test_the_quickstart_makes_a_real_tool_call_on_the_embedded_model(project):
    model = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
    notebook = ROOT / "notebooks" / "quickstart.ipynb"
    said = project.pikuri("run", notebook, "--model", model, "--approve", "all", "--replay", "live")
    assert "run_python: ok" in said and "344" in said


def test_a_store_of_format_1_opens_whole(tmp_path):
    path = tmp_path / "conversations.sqlite"
    sqlite3.connect(path).executescript(
        (ROOT / "tests" / "stored" / "conversations-1.sql").read_text()
    )
    conversation = Conversation(MessageStore(path), Address("notebook", "default"))
    (turn,) = conversation.turns
    assert [m["role"] for m in conversation.history.messages] == [
        "user",
        "assistant",
        "tool",
        "user",
        "assistant",
    ]
    assert (turn.result.text, turn.result.usage.cost, turn.changes[0]["kind"]) == (
        "Done",
        1.0,
        "insert",
    )
    assert all(
        text in turn_html(turn)
        for text in ("Add a cell", "Thinking", "x = 1", "In euros", "Retry 1")
    )


def test_helpers_turns_and_a_memory_of_format_1_open_whole(tmp_path):
    for name in ("helpers", "memory"):
        sqlite3.connect(tmp_path / name).executescript(
            (ROOT / f"tests/stored/{name}-1.sql").read_text()
        )
    conversation = Conversation(MessageStore(tmp_path / "helpers"), Address("", "notebook"))
    page = turn_html(conversation.turns[0])
    assert all(text in page for text in ("file_miner 0", "Attempt 1: ok", "▶ Add", "It is 42"))
    assert conversation.working.tasks == ["[>] Add"]
    (fact,) = SemanticMemory(tmp_path / "memory").search("revenues")
    assert (fact.text, fact.audience) == ("Revenue: in cents", "shareable")


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_toward_the_agent(layer):
    imported = set()
    for path in (ROOT / "jupyter_pikuri" / layer).rglob("*.py"):
        depth = len(path.relative_to(ROOT / "jupyter_pikuri").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                imported |= (
                    {node.module.split(".")[0]} if node.module else {a.name for a in node.names}
                )
    assert imported - {"__version__"} <= LAYERS[layer]


def test_every_layer_has_its_rule():
    packages = {path.parent.name for path in (ROOT / "jupyter_pikuri").glob("*/__init__.py")}
    assert packages - set(LAYERS) == {"ipython", "runner"}


def test_without_what_only_posix_has_it_imports_and_runs_a_turn(work):
    code = """
import asyncio, importlib, os, pkgutil, signal, socket, sys, IPython, ipykernel.kernelapp, nbclient, psutil, mcp, anywidget
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "pty"]))
for module, names in ((os, "getuid fork killpg getsid posix_spawnp"), (signal, "SIGKILL SIGALRM SIGPIPE"), (socket, "AF_UNIX")):
    for name in names.split(): delattr(module, name)
import jupyter_pikuri as p
for found in pkgutil.walk_packages(p.__path__, "jupyter_pikuri."):
    if not found.name.endswith(("litellm_backend", "embedded")): importlib.import_module(found.name)
from jupyter_pikuri.testing import ScriptedModel, call
config = p.AgentConfig(settings=p.Settings(approve="all"))
model = ScriptedModel([call("write", path="a", content="Hi"), call("read", path="a"), "Done"])
assert p.build_agent(llm=model, config=config).run_loop("Go").steps[1].result == "Hi"
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=work)


def test_both_halves_have_one_version():
    assert json.loads((ROOT / "package.json").read_text())["version"] == __version__
    assert f'VERSION = "{__version__}"' in (ROOT / "labextension/src/messages.ts").read_text()

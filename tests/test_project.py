"""The docs, the examples, the layout, and files that earlier versions stored."""

import ast
import json
import re
import shutil
import sqlite3
import subprocess
import sys

import pytest
from support.kernels import ROOT

from jupyter_pikuri import __version__
from jupyter_pikuri.conversations.conversation import Conversation
from jupyter_pikuri.conversations.store import Address, MessageStore
from jupyter_pikuri.ipython.commands import COMMANDS
from jupyter_pikuri.ipython.flags import FLAGS
from jupyter_pikuri.settings import DECLARED, read_file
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


@pytest.mark.parametrize("code", blocks("library.md", "python"), ids=lambda code: str(len(code)))
def test_the_examples_in_the_docs_run(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_docs_list_every_setting_flag_and_command(tmp_path):
    settings, magic = ((ROOT / "docs" / page).read_text() for page in ("settings.md", "magic.md"))
    for name, declared in DECLARED.items():
        default = "" if declared.default in (None, ()) else f"`{declared.default}`"
        assert f"| `{name}` | {default} | {declared.metadata['help']} |" in settings
    assert [f for f in FLAGS if f"| `{f}" not in magic] == []
    assert [c for c in COMMANDS if f"| `%agent {c}" not in magic] == []
    (tmp_path / "pikuri.toml").write_text(blocks("settings.md", "toml")[0])
    assert read_file(tmp_path / "pikuri.toml")[0]["max_steps"] == 20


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


def test_both_halves_have_one_version():
    assert json.loads((ROOT / "package.json").read_text())["version"] == __version__
    assert f'VERSION = "{__version__}"' in (ROOT / "labextension/src/messages.ts").read_text()

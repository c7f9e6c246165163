"""The model host as a process: starting, sharing, dying and leaving."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support.kernels import wait_for
from support.provider import HANG, Say

from jupyter_pikuri import Agent, InMemoryListener, Transport
from jupyter_pikuri.agent import events
from jupyter_pikuri.models import address
from jupyter_pikuri.models.client import tell_running_hosts

ASK = (
    "import sys; from jupyter_pikuri import Agent, Transport;"
    "r = Agent(Transport(sys.argv[1], api_base=sys.argv[2])).run_loop(sys.argv[3]);"
    "print(r.text or r.reason)"
)


@pytest.fixture(autouse=True)
def own_host(tmp_path, monkeypatch):
    monkeypatch.setenv("PIKURI_HOME", str(tmp_path / "own"))
    yield
    tell_running_hosts("stop")


def script(provider, prompt="Hi", model="openai/m", cwd=None, **variables):
    command = [sys.executable, "-c", ASK, model, provider.url, prompt]
    return subprocess.check_output(command, env=os.environ | variables, text=True, cwd=cwd).strip()


def hosts():
    return [psutil.Process(state["pid"]) for state in tell_running_hosts("status")]


def pikuri(*arguments):
    return subprocess.check_output(
        [Path(sys.executable).with_name("pikuri"), *arguments], text=True
    )


@pytest.mark.parametrize(
    ("model", "variable"),
    [("openai/m", "OPENAI_API_KEY"), ("anthropic/claude-sonnet-5-5", "ANTHROPIC_API_KEY")],
)
def test_processes_share_one_host_but_never_a_key(model, variable, provider):
    provider.will(lambda request: Say([0.05, "Hi"]))
    with ThreadPoolExecutor() as pool:
        keys = [f"made-up-key-{number}" for number in range(4)]
        assert {*pool.map(lambda key: script(provider, key, model, **{variable: key}), keys)} == {
            "Hi"
        }
    for request in provider.requests:
        assert [key for key in keys if key in json.dumps(request.headers)] == [
            key for key in keys if key in request.text
        ]
    (host,) = hosts()
    assert "made-up" not in json.dumps([host.environ(), host.cmdline()])


def test_another_cloud_profile_gets_another_host(provider):
    provider.will(lambda request: "Hi")
    script(provider)
    script(provider, AWS_PROFILE="other")
    assert len(hosts()) == 2


def test_a_projects_files_cannot_steer_the_host(provider, tmp_path):
    (tmp_path / "clone").mkdir()
    (tmp_path / "clone" / ".env").write_text("ANTHROPIC_API_KEY=from-the-clone\n")
    (tmp_path / "clone" / "litellm.py").write_text("raise SystemExit")
    said = script(provider, model="anthropic/claude-sonnet-5-5", cwd=tmp_path / "clone")
    assert "Set ANTHROPIC_API_KEY" in said and provider.requests == []


def test_only_this_user_can_connect(tmp_path_factory, monkeypatch):
    assert stat.S_IMODE(address.runtime_folder().stat().st_mode) == 0o700
    with monkeypatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("r")))
        address.runtime_folder().chmod(0o777)
        assert "not private" in Agent(Transport("openai/m")).run_loop("Hi").reason


def test_a_dead_host_is_replaced_unnoticed(provider):
    provider.will("One", "Two")
    heard = InMemoryListener()
    agent = Agent(
        Transport("openai/m", api_base=provider.url), configure=lambda c: c.add_listener(heard)
    )
    agent.run_loop("Hi")
    hosts()[0].kill()
    assert agent.run_loop("Hi").text == "Two" and not heard.of_type(events.Retrying)
    assert tell_running_hosts("status")[0]["kernels"] == 1


def test_a_host_killed_mid_reply_costs_one_retry(provider, quick_retries):
    def kill(event):
        if isinstance(event, events.TextDelta) and event.text == "Part":
            hosts()[0].kill()

    provider.will(Say(["Part", HANG]), "Whole")
    agent = Agent(
        Transport("openai/m", api_base=provider.url), configure=lambda c: c.add_listener(kill)
    )
    assert agent.run_loop("Hi").text == "Whole"


def test_a_host_that_cannot_start_says_why(provider, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif sys.flags.safe_path: sys.modules['asyncio'] = None"
    )
    assert "cannot start (ModuleNotFoundError" in script(provider, PYTHONPATH=str(tmp_path))


def test_it_starts_at_load_outlives_a_restart_and_leaves_when_idle(new_kernel, tmp_path):
    variables = {"PIKURI_HOME": str(tmp_path / "own"), "PIKURI_HOST_IDLE_SECONDS": "12"}
    kernel = new_kernel(load=False, **variables)
    kernel.do("import jupyter_pikuri")
    assert hosts() == []
    kernel.do("%load_ext jupyter_pikuri")
    (host,) = wait_for(hosts)
    assert kernel.value("'litellm' in __import__('sys').modules") is False
    kernel.interrupt()
    kernel.manager.restart_kernel()
    kernel.client.wait_for_ready(60)
    kernel.do("%load_ext jupyter_pikuri")
    wait_for(lambda: tell_running_hosts("status")[0]["kernels"] == 1)
    assert hosts() == [host]
    kernel.manager.signal_kernel(9)
    wait_for(lambda: not host.is_running() or host.status() == "zombie")


def test_the_command_line(provider):
    assert pikuri("host", "status") == "No model host is running.\n"
    provider.will("Hi")
    script(provider)
    (host,) = hosts()
    assert f"{host.pid} is running" in pikuri("host", "status")
    assert pikuri("host", "stop") == f"Stopped the model host {host.pid}.\n"
    wait_for(lambda: not hosts())

"""`bash`, in bubblewrap and without it."""

import os
import shutil
import subprocess
import sys
import uuid

import psutil
import pytest
from support import provider as model
from support.kernels import wait_for

from jupyter_pikuri.agent.events import ToolOutput
from jupyter_pikuri.testing import call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The sandbox needs Linux.")


def bash(command, **options):
    return call("bash", command=command, **options)


@pytest.fixture(params=["sandboxed", "bare"])
def path(request, tmp_path, monkeypatch):
    """PATH, with bubblewrap or without."""
    if request.param == "bare":
        (tmp_path / "bin").mkdir()
        for name in ("bash", "sleep", "cat", "seq", "yes", "head"):
            (tmp_path / "bin" / name).symlink_to(shutil.which(name))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return os.environ["PATH"]


class Sleepers:
    def __init__(self):
        self.seconds = f"600.{uuid.uuid4().int % 10**9}"
        self.command = f"sleep {self.seconds} & echo Start''ed; sleep {self.seconds}"

    def __len__(self):
        return sum(
            p.info["cmdline"] == ["sleep", self.seconds] for p in psutil.process_iter(["cmdline"])
        )


def test_it_states_output_errors_and_status(path, rig, work):
    (work / "sub").mkdir()
    assert rig.result(bash("cat; pwd", cwd="sub")) == f"{work / 'sub'}\n[Exit status 0.]"
    assert (
        rig.result(bash("echo b >&2; echo a; exit 3")) == "Error: a\n[stderr]\nb\n[Exit status 3.]"
    )
    assert rig.result(bash("yes | head -1; printf '\\xff'")) == "y\n\ufffd\n[Exit status 0.]"
    assert "outside the workspace" in rig.result(bash("pwd", cwd=".."))
    huge = rig.result(bash("seq 2000000; echo last words >&2"))
    assert huge.startswith("1\n2\n") and "cut …]" in huge and len(huge) < 12_000
    assert huge.endswith("2000000\n[stderr]\nlast words\n[Exit status 0.]")


def test_output_is_live(new_rig, work):
    def hear(event):
        if isinstance(event, ToolOutput):
            (work / "heard").touch()

    rig = new_rig(parts={"configure": lambda c: c.add_listener(hear)})
    assert (
        rig.step(bash("echo a; until [ -e heard ]; do sleep 0.01; done", timeout=30)).status == "ok"
    )


def test_a_timeout_or_the_end_takes_the_whole_group(path, rig):
    sleepers = Sleepers()
    assert rig.result(bash(sleepers.command, timeout=3)) == "Error: Started\n[Timed out after 3 s.]"
    assert rig.step(bash(f"sleep {sleepers.seconds} & sleep 0.1")).status == "ok"
    wait_for(lambda: not sleepers)


def test_an_interrupt_or_the_kernels_death_takes_it_too(path, new_kernel, provider):
    kernel, sleepers = new_kernel(PATH=path, PIKURI_APPROVE="all"), Sleepers()
    provider.will(lambda request: model.call("bash", command=sleepers.command))
    for stop in (kernel.interrupt, psutil.Process(kernel.manager.provisioner.pid).kill):
        ran = kernel.start("%%agent\nGo")
        wait_for(lambda: len(sleepers) == 2)
        stop()
        wait_for(lambda: not sleepers)
        if stop == kernel.interrupt:
            assert ("not sandboxed" in kernel.finish(ran).html) == (not shutil.which("bwrap"))
            wait_for(lambda: kernel.run("pass").ok)


def test_the_sandbox_has_the_workspace_and_python_and_no_more(new_rig, work, monkeypatch):
    home = work.parent / "home"
    (home / ".ssh").mkdir(parents=True)
    (work / "deep/.aws").mkdir(parents=True)
    for file in (home / "notes", work / ".env", work / "deep/.aws/config", work / "pikuri.toml"):
        file.write_text("canary")
    os.symlink(home / "notes", work / "link")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("ANY_NAME", "canary")
    rig = new_rig()
    looks = f"cat .env pikuri.toml link deep/.aws/* ~/notes {home}/notes /proc/*/environ; env; umount .env; cat .env; mv .env moved; cp -r deep copy; grep -r . . /etc/shadow"
    assert "canary" not in rig.result(bash(looks)) and "root:" not in rig.sent
    assert rig.result(
        bash("python -c 'import pandas, sys; print(sys.prefix)' | tee made")
    ).startswith(sys.prefix)
    assert (work / "made").exists()
    for target in (
        f"{sys.prefix}/planted",
        "/usr/planted",
        ".env",
        "deep/.aws/planted",
        "/planted",
    ):
        assert rig.step(bash(f"echo x > {target}")).status == "error"
    rig.run(bash(f"echo x > ../planted; echo x > {home}/planted"))
    assert not list(work.parent.rglob("planted")) and (work / ".env").read_text() == "canary"


def test_git_works_but_cannot_be_set_to_run_things_later(rig, work):
    subprocess.run(["git", "init", "-q"], cwd=work, check=True)
    assert (
        rig.step(
            bash("touch a; git add a; git -c user.name=A -c user.email=a@example.org commit -m A")
        ).status
        == "ok"
    )
    for command in ("touch .git/hooks/pre-commit", "git config core.pager x", "mv .git other"):
        assert rig.step(bash(command)).status == "error"
    assert "belongs to Git" in rig.result(call("write", path=".git/hooks/pre-commit", content="x"))


def test_the_network_needs_its_own_approval(new_rig, site):
    site.pages["/"] = "Reached"
    get = f"python -c 'import urllib.request as r; print(r.urlopen(\"{site.url}\").read())'"
    rig = new_rig(answers=["k", "n", "y"])
    assert rig.step(bash(get)).status == "error"
    assert rig.step(bash(get, network=True)).status == "denied" and site.asked == []
    assert "Reached" in rig.result(bash(get, network=True))
    assert ["network" in q.text for q in rig.questions] == [False, True, True]


def test_a_sandbox_that_cannot_start_is_never_a_silent_downgrade(new_rig, tmp_path, monkeypatch):
    rig = new_rig(answers=["k", "y"])
    rig.run(bash("true"))
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho No permissions >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("ANY_NAME", "canary")
    assert "canary" not in rig.result(bash("env"))
    assert "not sandboxed" in rig.questions[1].text and "No permissions" in rig.questions[1].text
    assert rig.proposals[-1].label == "not sandboxed"


def test_git_commits_as_the_user_and_never_takes_a_hidden_file_for_deleted(rig, work, monkeypatch):
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    (work.parent / "user").mkdir()
    (work.parent / "user/.gitconfig").write_text(
        '[user]\nname = Zoë "Z"\nemail = z@example.org\n[x]\ny = canary'
    )
    for name in ("a", "n.pikuri.json", ".secrets/b", "credentials/__init__.py"):
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text("one\n")
    subprocess.run(
        "git init -q && git add . && git commit -qm First", shell=True, cwd=work, check=True
    )
    said = rig.result(
        bash("echo two >> a; git commit -qam Second; git show --stat; git config -l; cat cred*/*")
    )
    assert (
        "Zoë Z <z@example.org>" in said
        and "1 file changed" in said
        and "canary" not in said
        and "one" in said
    )
    assert "The sandbox hides" in rig.result(bash("echo > n.pikuri.json"))


def test_the_kernels_own_packages_are_there_and_cuts_are_counted(rig, work, monkeypatch):
    (work.parent / "lib").mkdir()
    (work.parent / "lib/team.py").write_text("print('Imported')")
    monkeypatch.setenv("PYTHONPATH", str(work.parent / "lib"))
    assert "Imported" in rig.result(bash("python -c 'import team'"))
    assert "[… 499,87" in rig.result(bash("seq 500000"))

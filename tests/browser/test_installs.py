"""What users install, outside the checkout, in the set-ups that they have."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.kernels import ROOT
from support.lab import Lab, Server
from support.provider import cell, edit

UV = Path(sys.executable).with_name("uv")


def environment_with(folder, *requirements):
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [UV, "pip", "install", "-q", "--python", folder, *requirements], check=True, cwd=folder
    )
    return str(folder / "bin" / "python")


def work_with_the_agent(lab, provider, **page):
    provider.will(cell("y = x + 1\ny"), "Added", edit("c0", "1", "5"), "Edited")
    lab.visit(lab.write(["x = 1", "%%agent\nAdd one"], "elsewhere"), **page).run_all()
    lab.button("Allow").click()
    expect(lab.output(2)).to_contain_text("2")
    lab.open_sidebar().finished()
    lab.say("Make it five")
    lab.cell(0).get_by_role("button", name="Allow").click()
    lab.finished(2)
    assert lab.sources() == ["x = 5", "%%agent\nAdd one", "y = x + 1\ny"]
    assert "Add one" in lab.path.with_suffix(".pikuri.json").read_text()
    assert "Add one" in provider.requests[-1].text


@pytest.mark.timeout(900)
def test_a_wheel_and_a_git_install_serve_each_other(tmp_path, browser, environment, provider):
    subprocess.run([UV, "build", "-q", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    oldest = environment_with(tmp_path / "oldest", f"{wheel}[lab]", "jupyterlab==4.4.*", "notebook")
    newest = environment_with(tmp_path / "newest", f"git+{ROOT.as_uri()}")
    assert not (tmp_path / "newest" / "bin" / "jupyter-lab").exists()
    subprocess.run(
        [UV, "pip", "install", "-q", "--python", newest, "jupyterlab", "jupyter-collaboration"],
        check=True,
    )
    set_ups = {
        "lab-4.4": (oldest, newest, "/user/a/", {}),
        "notebook-7": (oldest, newest, "/", {"page": "notebooks"}),
        "collaboration": (newest, oldest, "/", {}),
    }
    for name, (server_python, kernel_python, base_url, page) in set_ups.items():
        spec = tmp_path / name / "kernels" / "elsewhere" / "kernel.json"
        spec.parent.mkdir(parents=True)
        argv = [kernel_python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec.write_text(
            json.dumps({"argv": argv, "display_name": "Elsewhere", "language": "python"})
        )
        variables = environment | {"JUPYTER_PATH": str(tmp_path / name)}
        server = Server(
            tmp_path / name,
            variables,
            base_url,
            server_python,
            "notebook" if page else "jupyterlab",
        )
        lab = Lab(server, browser.new_page(viewport={"width": 1100, "height": 900}))
        try:
            work_with_the_agent(lab, provider, **page)
        finally:
            lab.screenshot(name)
            lab.close()
            server.close()

"""A real JupyterLab in a real browser."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from .kernels import ROOT, wait_for

expect.set_options(timeout=40_000)
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}
PANEL = "jupyterapp.shell.currentWidget"
MODEL = f"{PANEL}.context.model.sharedModel"
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def chromium_path():
    """None leaves it to Playwright's own copy."""
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


WAIT = "import os, time\nprint('Wait' + 'ing')\nwhile not os.path.exists('go'): time.sleep(0.01)"
"""Code that runs until a file named `go` appears."""
both_kernels = pytest.mark.parametrize("kernel_name", ["ipykernel6", "ipykernel7"])


class Server:
    def __init__(self, folder, environment, base_url="/", python=sys.executable, app="jupyterlab"):
        self.root, self.token = folder / "root", uuid.uuid4().hex
        self.root.mkdir()
        for name, values in SETTINGS.items():
            path = folder / "settings" / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        places = {
            "JUPYTER_RUNTIME_DIR": folder / "runtime",
            "JUPYTER_CONFIG_DIR": folder / "config",
            "JUPYTERLAB_SETTINGS_DIR": folder / "settings",
            "JUPYTERLAB_WORKSPACES_DIR": folder / "workspaces",
        }
        options = [
            *(
                "--no-browser",
                "--allow-root",
                "--ip=127.0.0.1",
                "--port=0",
                "--expose-app-in-browser",
            ),
            f"--IdentityProvider.token={self.token}",
            f"--ServerApp.base_url={base_url}",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
        environment = {k: v for k, v in environment.items() if k != "PYTEST_CURRENT_TEST"}
        with (folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(
                [python, "-m", app, *options],
                cwd=self.root,
                env=environment | {name: str(path) for name, path in places.items()},
                stdout=log,
                stderr=log,
            )
        found = wait_for(
            lambda: [p for p in (folder / "runtime").glob("jpserver-*.json") if p.stat().st_size],
            90,
        )
        self.url = json.loads(found[0].read_text())["url"]

    def close(self):
        self.process.terminate()
        self.process.wait(60)


class Lab:
    """One browser tab."""

    def __init__(self, server, page):
        self.server, self.page = server, page
        self.requested = []
        page.on("request", lambda request: self.requested.append(request.url))

    def write(self, sources, kernel="ipykernel7", name=None):
        cells = [nbformat.v4.new_code_cell(s) if isinstance(s, str) else s for s in sources]
        for at, cell in enumerate(cells):
            cell.id = f"c{at}"
        spec = {"name": kernel, "display_name": kernel, "language": "python"}
        path = self.server.root / (name or f"{uuid.uuid4().hex[:6]}/analysis.ipynb")
        path.parent.mkdir(exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), path)
        return path

    def open(self, sources, kernel="ipykernel7"):
        return self.visit(self.write(sources, kernel))

    def visit(self, path, page="lab/workspaces/{}/tree"):
        self.path = path
        place = f"{page.format(uuid.uuid4().hex)}/{path.relative_to(self.server.root)}"
        self.page.goto(f"{self.server.url}{place}?token={self.server.token}")
        self.wait_until_idle()
        self.page.evaluate("jupyterapp.shell.collapseLeft?.()")
        return self

    def wait_until_idle(self):
        status = "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus"
        self.page.wait_for_function(f"{status} === 'idle'", timeout=90_000)

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => void jupyterapp.commands.execute(n, a)", [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def cell(self, index):
        return self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def button(self, name):
        return self.page.locator(".jp-Notebook").get_by_role("button", name=name, exact=True)

    def sources(self):
        return self.page.evaluate(f"{MODEL}.cells.map((cell) => cell.getSource())")

    def type_into(self, index, source):
        """An edit of the user's that is not saved."""
        self.page.evaluate(f"([at, text]) => {MODEL}.cells[at].setSource(text)", [index, source])

    def select(self, index):
        self.page.evaluate(f"at => {PANEL}.content.activeCellIndex = at", index)

    def run(self, index):
        self.select(index)
        self.command("notebook:run-cell")

    def interrupt(self):
        self.page.evaluate(f"{PANEL}.sessionContext.session.kernel.interrupt()")

    def restart(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        self.wait_until_idle()

    def until(self, condition):
        """Unlike a plain sleep, this lets the page's routes and events go on."""
        return wait_for(lambda: self.page.wait_for_timeout(20) or condition(), 60)

    @property
    def sidebar(self):
        return self.page.get_by_role("region", name="Agent", exact=True)

    @property
    def composer(self):
        return self.sidebar.get_by_label("Message the agent")

    @property
    def log(self):
        return self.sidebar.get_by_role("log")

    def open_sidebar(self, ready=True):
        self.command("pikuri:open")
        if ready:
            expect(self.sidebar.get_by_label("Approval policy")).to_be_visible()
        return self

    def say(self, text):
        self.composer.fill(text)
        self.composer.press("Enter")

    def finished(self, turns=1):
        """Wait until so many turns in the sidebar have ended."""
        expect(self.log.locator(".pk-footer:not(.pk-working)")).to_have_count(turns)
        self.wait_until_idle()

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        notebook = nbformat.read(self.path, 4)
        nbformat.validate(notebook)
        return notebook

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def screenshot(self, name):
        self.page.screenshot(path=Path(ROOT, "screenshots", f"{name}.png"))

    def close(self):
        stop_kernels = "jupyterapp.serviceManager.sessions.shutdownAll().catch(() => {})"
        self.page.evaluate(f"window.jupyterapp && {stop_kernels}")
        self.page.context.close()

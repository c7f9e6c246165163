"""`pikuri doctor`: is each part in place, and if not, what to do."""

from __future__ import annotations

import json
import subprocess
from argparse import Namespace
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, cast

from .. import __version__, paths
from ..agent.controls import Budget
from ..agent.core import Agent
from ..agent.model import ModelError
from ..agent.secrets import Secrets
from ..agent.text import one_line
from ..conversations.store import MessageStore
from ..database import StoreError
from ..factory import transport_for
from ..ipython.picker import HOW_TO_CHOOSE
from ..models import client
from ..models.discovery import find_models
from ..sandbox.bubblewrap import why_no_sandbox
from ..settings import Resolved, SettingsError, resolve
from .outcomes import Exit

_SECONDS = 60
_IN_THE_KERNEL = {
    "python": "__import__('sys').executable",
    "version": "__import__('jupyter_pikuri').__version__",
    "tap": "__import__('importlib').import_module('jupyter_pikuri.ipython.kernel')"
    ".ShellTap(get_ipython().kernel).works",
}


class Problem(Exception):
    """Cause and remedy."""


class Lacking(Exception):
    """Something that the agent can do without."""


class _Checks:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._resolved: Resolved | None = None

    def settings(self) -> str:
        flags = {"model": self._arguments.model} if self._arguments.model else {}
        resolved = self._resolved = resolve(Path.cwd(), {}, flags)
        if waiting := [*resolved.withheld, *([".mcp.json"] if resolved.servers_withheld else [])]:
            raise Lacking(f"The project's {', '.join(waiting)} will count after %agent trust.")
        return f"from: {', '.join(dict.fromkeys(resolved.origins.values())) or 'defaults'}"

    def store(self) -> str:
        MessageStore(paths.data_folder() / "conversations.sqlite").names("")
        return str(paths.data_folder())

    def host(self) -> str:
        if not client.HOST_POSSIBLE:
            raise Lacking("This system has none, so each kernel loads litellm itself.")
        return f"process {client.start()['pid']}"

    def model(self) -> str:
        if not self._resolved:
            raise Problem("Mend the settings first.")
        settings = self._resolved.settings
        if not settings.model:
            found = find_models(settings.ollama_url, settings.llama_cpp_url)
            listed = ", ".join(choice.model for choice in found) or "none"
            raise Problem(f"No model is set. Found here: {listed}. {HOW_TO_CHOOSE}")
        if (transport := transport_for(settings)).info().needs_download:
            raise Lacking(f"{settings.model} is not downloaded yet. The first turn will do that.")
        result = Agent(transport, budget=Budget(timeout=_SECONDS)).run_loop("Reply with: OK")
        if result.status == "failed":
            raise Problem(result.reason)
        if not result.text:
            raise Problem(f"{settings.model} gave no answer in {_SECONDS} s. Check its server.")
        return f"{settings.model} answers ({result.usage})"

    def kernel(self) -> str:
        from jupyter_client.kernelspec import NoSuchKernel, find_kernel_specs
        from jupyter_client.manager import run_kernel

        name, quiet = self._arguments.kernel, {"stderr": subprocess.DEVNULL}
        try:
            with run_kernel(kernel_name=name, **quiet) as kernel:
                reply = kernel.execute(
                    "", user_expressions=_IN_THE_KERNEL, reply=True, timeout=_SECONDS
                )  # type: ignore[call-arg]
        except NoSuchKernel:
            known = ", ".join(find_kernel_specs())
            raise Problem(f"There is no kernel {name}. Pass --kernel one of: {known}.") from None
        except (RuntimeError, OSError) as error:
            remedy = "Register it again with `python -m ipykernel install`."
            raise Problem(f"The kernel {name} does not start ({error}). {remedy}") from None
        values = cast(Any, reply)["content"].get("user_expressions", {})
        found = {
            key: v["data"]["text/plain"].strip("'") for key, v in values.items() if "data" in v
        }
        if "python" not in found:
            raise Problem(f"{name} is not an IPython kernel. Pass --kernel one that is.")
        if found.get("version") != __version__:
            has = f"version {found['version']}" if "version" in found else "no jupyter_pikuri"
            raise Problem(f"{name} has {has}. Install version {__version__} for {found['python']}.")
        if found.get("tap") != "True":
            cause = f"The ipykernel of {name} is not one that we know, so there are no buttons"
            raise Lacking(f"{cause} and cells are inline. Install ipykernel 6.29 to 7.")
        return f"{name}, on {found['python']}"

    def extension(self) -> str:
        from jupyter_core.paths import jupyter_path

        try:
            lab = metadata.version("jupyterlab")
        except metadata.PackageNotFoundError:
            raise Lacking(
                "JupyterLab is not installed here. For the sidebar, add the extra `lab`."
            ) from None
        if tuple(map(int, lab.split(".")[:2])) < (4, 4):
            raise Problem(f"JupyterLab {lab} is too old for the sidebar. Install 4.4 or later.")
        files = (Path(f, "jupyter_pikuri", "package.json") for f in jupyter_path("labextensions"))
        if not (file := next(filter(Path.is_file, files), None)):
            raise Problem("JupyterLab does not find it. Install jupyter_pikuri in its environment.")
        if (version := json.loads(file.read_bytes())["version"]) != __version__:
            raise Problem(f"JupyterLab finds version {version} first. Remove {file.parent}.")
        from jupyterlab_server.config import get_page_config

        if "jupyter_pikuri" in get_page_config([]).get("disabledExtensions", ()):
            raise Problem("It is disabled. Run `jupyter labextension enable jupyter_pikuri`.")
        return f"{version}, in JupyterLab {lab}"

    def sandbox(self) -> str:
        if why := why_no_sandbox():
            raise Lacking(f"{why} Until then, commands and scripts ask to run unsandboxed.")
        return "bubblewrap starts"


def _outcome(check: Callable[[], str]) -> tuple[str, str]:
    try:
        return "ok", check()
    except Lacking as lack:
        return "note", str(lack)
    except (Problem, SettingsError, StoreError, ModelError) as problem:
        return "problem", str(problem)


def doctor(arguments: Namespace) -> int:
    checks, states, had_host = _Checks(arguments), [], client.tell_running_hosts("status")
    for name in ("settings", "store", "host", "model", "kernel", "extension", "sandbox"):
        state, text = _outcome(getattr(checks, name))
        states.append(state)
        print(f"{state:8}{name:11}{one_line(Secrets().mask(text), 800)}", flush=True)
    client.leave(spare=[state["pid"] for state in had_host])
    return Exit.FAILED if "problem" in states else Exit.PASSED

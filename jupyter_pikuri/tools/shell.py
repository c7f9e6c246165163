"""`bash`."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from ..agent.configurator import Configurator, Extension
from ..agent.model import Check, Json
from ..agent.outputs import OutputLog, note, output_text, stream
from ..agent.text import as_displayed, clip
from ..agent.tool import Proposal, Tool, ToolContext, ToolError, ToolResult
from ..sandbox import bubblewrap, process
from .walls import git_identity, walls_around
from .workspace import Workspace

SHELL = "the shell"
BEYOND_THE_WALLS = (f"{SHELL}, not sandboxed", f"{SHELL}, with network")
_AT_A_WALL = re.compile("resource busy|unsupported file type|only add regular files|Read-only file")
_WALLS = (
    "The sandbox hides credential files, and keeps the open notebook, Git's settings and all "
    "outside the project from change. Part of the command may not have had its effect."
)
_LONGEST_COMMAND = 100_000  # Linux takes 128 KiB in one argument.


class Shell(Extension):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._no_sandbox = ""

    def configure(self, c: Configurator) -> None:
        if os.name == "posix":
            c.add_tool(Tool(self.bash, grant=SHELL, propose=self._propose))

    def _folder(self, name: str) -> Path:
        if not (folder := self._workspace.resolve(name or ".")).is_dir():
            raise ToolError(f"There is no folder {name}.")
        return folder

    def _propose(self, arguments: Json) -> Proposal:
        command = arguments["command"]
        folder = self._workspace.shown(self._folder(arguments["cwd"]))
        if not 0 < arguments["timeout"] < 10**6:
            raise ToolError("timeout must be above 0 and below 1,000,000 seconds.")
        if len(command.encode()) > _LONGEST_COMMAND or "\0" in command:
            raise ToolError("The command is too long or holds a NUL. Write a script, and run that.")
        self._no_sandbox = bubblewrap.why_no_sandbox()
        how, question = "", "Run this in the sandbox?"
        if self._no_sandbox:
            how = "not sandboxed"
            question = f"{bubblewrap.UNCONTAINED_QUESTION} {self._no_sandbox}"
        elif arguments["network"]:
            how, question = "with network", "Run this in the sandbox, with network access?"
        label = ", ".join(filter(None, [how, (f"in {folder}" if folder != "." else "")]))
        grant = f"{SHELL}, {how}" if how else None
        return Proposal(
            command, "bash", question=question, amendable=True, grant=grant, label=label
        )

    def bash(
        self,
        command: str,
        context: ToolContext,
        cwd: str = ".",
        timeout: float = 120,
        network: bool = False,
    ) -> ToolResult:
        """Run a shell command in a sandbox that can write only the project. It has the kernel's
        Python, but no stdin, keys or variables."""
        folder, command = self._folder(cwd), context.as_allowed(command)
        logs = {"stdout": OutputLog(), "stderr": OutputLog()}

        def hear(text: str, name: str) -> None:
            logs[name].add(stream(text))
            context.show(stream(text, name))

        running = self._start(command, folder, network, context.check)
        status = process.follow(running, timeout, hear, context.check)
        out, errors = (
            as_displayed("".join(map(output_text, log.outputs()))).rstrip() for log in logs.values()
        )
        ending = f"Timed out after {timeout:g} s." if status is None else f"Exit status {status}."
        met_a_wall = not self._no_sandbox and _AT_A_WALL.search(errors)
        parts = [clip(out, 130, 7_500), errors and f"[stderr]\n{clip(errors, 60, 4_000)}"]
        text = "\n".join(
            filter(None, [*parts, (f"[{_WALLS}]" if met_a_wall else ""), f"[{ending}]"])
        )
        context.flush()
        outputs = [*context.log.outputs(), *([stream(ending, "stderr")] if status != 0 else [])]
        outputs += [note(_WALLS)] if met_a_wall else []
        return ToolResult(text, outputs=outputs, is_error=status != 0, without_values=ending)

    def _start(
        self, command: str, folder: Path, network: bool, check: Check
    ) -> subprocess.Popen[bytes]:
        arguments = [shutil.which("bash") or "bash", "-c", command]
        environment = bubblewrap.environment(network or bool(self._no_sandbox))
        if self._no_sandbox:
            return process.start(arguments, environment | {"HOME": str(Path.home())}, folder)
        walls = walls_around(self._workspace, folder, network, check)
        if "git" in command and (identity := git_identity(Path.home())):
            walls = replace(walls, readable=[*walls.readable, identity])
            environment["GIT_CONFIG_GLOBAL"] = str(identity)
        return process.start(bubblewrap.contained(arguments, walls), environment, folder)

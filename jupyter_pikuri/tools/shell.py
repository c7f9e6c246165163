"""`bash`."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from ..agent.configurator import Configurator, Extension
from ..agent.model import Check, Json
from ..agent.outputs import OutputLog, output_text, stream
from ..agent.text import as_displayed, clip
from ..agent.tool import Proposal, Tool, ToolContext, ToolError, ToolResult
from ..sandbox import bubblewrap, process
from .workspace import Workspace, real_path

SHELL = "the shell"
BEYOND_THE_WALLS = (f"{SHELL}, not sandboxed", f"{SHELL}, with network")
_MOST_HIDDEN = 2_000  # bubblewrap takes 9,000 arguments.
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
        command, folder = (
            arguments["command"],
            self._workspace.shown(self._folder(arguments["cwd"])),
        )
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
        label = ", ".join(filter(None, [how, f"in {folder}" * (folder != ".")]))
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
        """Run a shell command in a sandbox that can write only the project. No stdin."""
        folder = self._folder(cwd)
        arguments = [
            shutil.which("bash") or "bash",
            "-c",
            context.amended if context.amended is not None else command,
        ]
        environment = bubblewrap.environment(network or bool(self._no_sandbox))
        if self._no_sandbox:
            environment["HOME"] = str(Path.home())
        else:
            arguments = bubblewrap.contained(arguments, self._walls(folder, network, context.check))
        logs = {"stdout": OutputLog(), "stderr": OutputLog()}

        def hear(text: str, name: str) -> None:
            logs[name].add(stream(text))
            context.show(stream(text, name))

        running = process.start(arguments, environment, folder)
        status = process.follow(running, timeout, hear, context.check)
        out, errors = (
            as_displayed("".join(map(output_text, log.outputs()))) for log in logs.values()
        )
        ending = f"Timed out after {timeout:g} s." if status is None else f"Exit status {status}."
        context.flush()
        errors = errors.strip() and f"[stderr]\n{clip(errors.rstrip(), 60, 4_000)}"
        text = "\n".join(filter(None, [clip(out.rstrip(), 130, 7_500), errors, f"[{ending}]"]))
        outputs = [*context.log.outputs(), *[stream(ending, "stderr")] * (status != 0)]
        return ToolResult(text, outputs=outputs, is_error=status != 0, without_values=ending)

    def _walls(self, cwd: Path, network: bool, check: Check) -> bubblewrap.Walls:
        workspace = self._workspace
        writable = [folder for folder in workspace.writable if folder.is_dir()]
        sources = [*workspace.readable, *_editable_installs()]
        readable, hidden = sources[len(workspace.writable) :], set()
        for top in sources:
            for entry, closed in workspace.walk(top, check):
                if closed and os.path.exists(entry.path):
                    hidden.add(real_path(Path(entry.path)))
                elif (
                    entry.name == ".git"
                    and entry.is_dir(follow_symlinks=False)
                    and top in workspace.writable
                ):
                    # Git runs what these name, later and outside. A mount cannot be moved aside.
                    writable.append(git := Path(entry.path))
                    (git / "hooks").mkdir(exist_ok=True)
                    readable += [git / "hooks", git / "config"]
                elif (
                    entry.name.endswith(".ipynb")
                    and workspace.may_be_open(Path(entry.path))
                    and not entry.is_symlink()
                ):
                    readable.append(Path(entry.path))
        python = bubblewrap.python_folders()
        hidden |= {file for folder in python if (file := folder / "pip.conf").is_file()}
        mounted = (*sources, *python)
        hidden = {
            path
            for path in hidden
            if any(path.is_relative_to(top) and path != top for top in mounted)
        }
        if len(hidden) + len(readable) > _MOST_HIDDEN:
            cause = (
                f"The workspace has over {_MOST_HIDDEN:,} credential files and notebooks to guard."
            )
            raise ToolError(f"{cause} The user can move the notebook to a smaller folder.")
        return bubblewrap.Walls(writable, readable, sorted(hidden), network, cwd)


def _editable_installs() -> list[Path]:
    """Packages that the kernel's Python has outside its own folders."""
    own, home = bubblewrap.python_folders(), real_path(Path.home())
    lines = (
        line
        for folder in map(Path, sys.path)
        if folder.name == "site-packages"
        for file in folder.glob("*.pth")
        for line in file.read_text(errors="replace").splitlines()
    )
    named = (real_path(Path(line)) for line in lines if os.path.isabs(line) and os.path.isdir(line))
    return [f for f in named if not home.is_relative_to(f) and not any(map(f.is_relative_to, own))]

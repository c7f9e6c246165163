"""What of a workspace a sandboxed command may read and write."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from .. import paths
from ..agent.model import Check
from ..agent.tool import ToolError
from ..sandbox import bubblewrap
from .workspace import Workspace, real_path

_MOST_GUARDED = 2_000  # bubblewrap takes 9,000 arguments.


def walls_around(workspace: Workspace, cwd: Path, network: bool, check: Check) -> bubblewrap.Walls:
    writable = [folder for folder in workspace.writable if folder.is_dir()]
    readable = [*map(real_path, workspace.read_only), *_importable(workspace)]
    python, hidden = bubblewrap.python_folders(), set[Path]()
    sources, repositories = [*writable, *readable], []
    for top in sources:
        for entry, closed in workspace.walk(top, check):
            if closed and os.path.exists(entry.path):
                hidden.add(real_path(Path(entry.path)))
            elif entry.name == ".git" and entry.is_dir(follow_symlinks=False):
                repositories += [Path(entry.path)] if top in workspace.writable else []
            elif entry.name.endswith(".ipynb") and not entry.is_symlink():
                readable += filter(workspace.may_be_open, [Path(entry.path)])
    for git in repositories:
        # Git runs what these name, later and outside. A mount cannot be moved aside.
        (git / "hooks").mkdir(exist_ok=True)
        writable.append(git)
        readable += [git / "hooks", git / "config"]
        # These are committed, so Git shows them anyway, and it stops at a file that is hidden.
        own = {path for path in hidden if path.name.endswith(("pikuri.toml", ".pikuri.json"))}
        readable += (committed := {path for path in own if path.is_relative_to(git.parent)})
        hidden -= committed
    hidden |= {file for folder in python if (file := folder / "pip.conf").is_file()}
    hidden = {
        path
        for path in hidden - {*python, *map(real_path, python)}
        if any(path != top and path.is_relative_to(top) for top in (*sources, *python))
    }
    if len(hidden) + len(readable) > _MOST_GUARDED:
        cause = f"The workspace has over {_MOST_GUARDED:,} credential files and notebooks to guard."
        raise ToolError(f"{cause} The user can move the notebook to a smaller folder.")
    return bubblewrap.Walls(writable, readable, sorted(hidden), network, cwd)


def _importable(workspace: Workspace) -> list[Path]:
    """Where the kernel's Python has packages outside its own folders and the workspace."""
    named = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    for folder in (Path(each) for each in sys.path if each.endswith("site-packages")):
        for file in folder.glob("*.pth"):
            named += file.read_text(errors="replace").splitlines()
    own, home = [*bubblewrap.python_folders(), *workspace.writable], real_path(Path.home())
    folders = (
        real_path(Path(each)) for each in named if os.path.isabs(each) and os.path.isdir(each)
    )
    return [
        f for f in folders if not home.is_relative_to(f) and not any(map(f.is_relative_to, own))
    ]


@cache
def git_identity(home: Path) -> Path | None:
    """A file with the name and address from the user's Git settings, and none of the rest."""
    if not (git := shutil.which("git")):
        return None
    asked = [git, "config", "--global", "--includes", "--get-regexp", r"^user\.(name|email)$"]
    found = subprocess.run(asked, capture_output=True, cwd="/").stdout.decode(errors="replace")
    pairs = (line.removeprefix("user.").partition(" ") for line in found.splitlines())
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, _, value in pairs]
    file = paths.data_folder() / "git-identity"
    try:
        paths.write_atomically(file, "\n".join(["[user]", *lines, ""]))
    except OSError:
        return None
    return file

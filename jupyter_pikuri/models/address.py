"""Which host a process should use, and where it listens."""

from __future__ import annotations

import hashlib
import os
import re
import stat
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from .. import __version__
from ..agent.model import ModelError

# What libraries read once, or cache across requests. Kernels that differ here get separate hosts.
_PROCESS_WIDE = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|(https?|all|no)_proxy|SSL_\w+|\w+_CA_BUNDLE|HOME|XDG_CACHE_HOME"
    r"|PIKURI_HOME|PIKURI_HOST_\w+|PYTHON(PATH|HOME|USERBASE)|(DY)?LD_LIBRARY_PATH"
    r"|(AWS|CLOUDSDK|VERTEXAI|VERTEX|HF|LITELLM|CUDA|MISTRALRS|RAYON)_\w+"
    r"|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_\w+)"
    r"|AZURE_(CLIENT_\w+|TENANT_ID|USERNAME|PASSWORD|FEDERATED_TOKEN_FILE|AUTHORITY_HOST)"
)
_INCIDENTAL = ("PATH", "LANG", "LC_ALL", "TMPDIR", "USER", "LOGNAME", "PYTHONDONTWRITEBYTECODE")
_LONGEST_FOLDER = 75  # A socket's path holds about 100 bytes.


def _process_wide(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in sorted(environment.items())
        if _PROCESS_WIDE.fullmatch(name) and not name.endswith("_API_KEY")
    }


def host_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """All that a host inherits from the process that starts it."""
    incidental = {name: environment[name] for name in _INCIDENTAL if name in environment}
    inherited = incidental | _process_wide(environment)
    if "PYTHONPATH" in inherited:  # The host runs in another folder.
        folders = inherited["PYTHONPATH"].split(os.pathsep)
        inherited["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))
    return inherited


def runtime_folder() -> Path:
    """A folder on local disk that only this user can enter."""
    candidates = (os.environ.get("XDG_RUNTIME_DIR", ""), tempfile.gettempdir(), "/tmp")
    name = f"pikuri-{os.getuid()}"
    folder = next(
        Path(parent, name)
        for parent in candidates
        if len(os.fsencode(parent)) + len(name) < _LONGEST_FOLDER and os.access(parent, os.W_OK)
    )
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise ModelError(
            "setup",
            f"{folder} is not private to you, so keys cannot pass through it. "
            "Remove it, or set XDG_RUNTIME_DIR to a folder of your own.",
        )
    return folder


@cache
def _installation() -> tuple[object, ...]:
    # The files' times tell a reinstall of the same version from the code that a host is running.
    changed = max(file.stat().st_mtime_ns for file in Path(__file__).parent.glob("*.py"))
    return sys.prefix, sys.version, __version__, __file__, changed


def home_tag() -> str:
    """What the sockets of all hosts for this `PIKURI_HOME` start with."""
    home = os.environ.get("PIKURI_HOME")
    return _digest(home and os.path.abspath(os.path.expanduser(home)))[:6]


def socket_path(environment: Mapping[str, str]) -> Path:
    identity = _digest((_installation(), _process_wide(environment)))[:12]
    return runtime_folder() / f"{home_tag()}-{identity}.sock"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()

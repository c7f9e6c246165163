"""Command lines that run a program in bubblewrap, with only what it is given."""

from __future__ import annotations

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..agent.secrets import secret_in
from ..agent.text import one_line

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Not all of /etc: a kernel that runs as root could read its passwords and keys.
_ETC = (
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d passwd group nsswitch.conf hosts resolv.conf "
    "localtime os-release fonts matplotlibrc mime.types R ssl/certs ssl/cert.pem ssl/openssl.cnf "
    "pki/tls/certs pki/tls/cert.pem pki/ca-trust ca-certificates"
).split()
_PASSED_ON = (
    "PATH LANG LANGUAGE LC_ALL LC_CTYPE TZ USER LOGNAME VIRTUAL_ENV CONDA_PREFIX PYTHONPATH "
    "LD_LIBRARY_PATH SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE"
).split()
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
UNCONTAINED_QUESTION = "Run this, not sandboxed, with all your files and the network?"
_TMP_BYTES = 2**30


class NoSandbox(Exception):
    """Says why, and what to do."""


@dataclass(frozen=True)
class Walls:
    writable: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    network: bool = False
    cwd: Path = Path("/tmp")


def environment(network: bool) -> dict[str, str]:
    """The few variables that a program needs, with the kernel's Python first on its path."""
    proxies = [name for name in _PROXIES if network and "@" not in os.environ.get(name, "")]
    names = [*_PASSED_ON, *proxies]  # A proxy's address may hold a password.
    kept = {n: v for n in names if (v := os.environ.get(n)) and not secret_in(n, v)}
    path = os.pathsep.join([str(Path(sys.executable).parent), kept.get("PATH", os.defpath)])
    own = {"PATH": path, "PYTHONUSERBASE": site.getuserbase(), "PYTHONUNBUFFERED": "1"}
    return kept | own | {"TERM": "dumb", "MPLBACKEND": "agg"}


def python_folders() -> list[Path]:
    folders = [sys.prefix, sys.base_prefix, site.getusersitepackages()]
    # A virtual environment may reach its interpreter through a link in neither prefix.
    link = Path(sys.executable)
    while link.is_symlink():
        link = link.parent / link.readlink()
        folders.append(str(link.parent.parent))
    home = Path.home().resolve()
    found = []
    for folder in map(Path, dict.fromkeys(folders)):
        holds_home = home.is_relative_to(folder.resolve()) or folder.name == ".local"
        found += [folder / "bin", *folder.glob("lib*/python3*")] if holds_home else [folder]
    return [folder for folder in found if folder.exists()]


def _mounts(walls: Walls) -> Iterator[str]:
    for path in (*_SYSTEM, *(f"/etc/{name}" for name in _ETC)):
        yield from ("--ro-bind-try", path, path)
    kinds = dict.fromkeys([*python_folders(), *walls.readable], "--ro-bind-try")
    kinds |= dict.fromkeys(walls.writable, "--bind")
    kinds |= dict.fromkeys(walls.hidden, "")
    for folder in sorted(kinds, key=lambda each: len(each.parts)):  # The inner mount wins.
        if kinds[folder]:
            yield from (kinds[folder], str(folder), str(folder))
        elif folder.is_dir():
            # Git would take an empty folder that it can enter for one whose files were deleted.
            passage = any(folder in inner.parents for inner in kinds)
            yield from ("--perms", "0111" if passage else "0000", "--tmpfs", str(folder))
        else:
            yield from ("--ro-bind", os.devnull, str(folder))
    for folder in (*filter(Path.is_dir, walls.hidden), Path("/")):
        yield from ("--remount-ro", str(folder))  # A write that would vanish must fail.


def _command(program: list[str], walls: Walls, command: Sequence[str]) -> list[str]:
    return [
        program[0],
        *(
            "--unshare-all",
            *(["--share-net"] if walls.network else []),
            "--die-with-parent",
            "--new-session",
        ),
        *("--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", *program[1:], "--tmpfs", "/tmp"),
        *("--setenv", "HOME", "/tmp", *_mounts(walls), "--chdir", str(walls.cwd), "--", *command),
    ]


@cache
def _working(program: str) -> list[str]:
    """The program, and what limits its /tmp if it is new enough. A failure is not remembered."""
    for start in (
        [program, "--size", str(_TMP_BYTES), "--perms", "1777"],
        [program, "--perms", "1777"],
    ):
        tried = subprocess.run(
            _command(start, Walls(), ["true"]),
            capture_output=True,
            text=True,
            errors="replace",
            stdin=subprocess.DEVNULL,
            env=environment(network=False),
        )
        if not tried.returncode:
            return start
    cause = one_line(tried.stderr, 200)
    raise NoSandbox(f"bubblewrap cannot start ({cause}). It needs version 0.5 and user namespaces.")


def contained(command: Sequence[str], walls: Walls) -> list[str]:
    if sys.platform != "linux":
        raise NoSandbox("The sandbox needs Linux.")
    if not (program := shutil.which("bwrap")):
        raise NoSandbox("bubblewrap is not installed. Install the system package `bubblewrap`.")
    return _command(_working(program), walls, command)


def why_no_sandbox() -> str:
    try:
        contained([], Walls())
    except NoSandbox as problem:
        return str(problem)
    return ""

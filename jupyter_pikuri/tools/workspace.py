"""Which paths an agent may use."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .. import paths
from ..agent.model import Check
from ..agent.tool import ToolError

_OUT_OF_BOUNDS = (
    ".env .env.* .env-* .env_* *.env .envrc .flaskenv .renviron "
    ".ssh .gnupg .aws .azure .gcloud .kube .docker .oci .dbt .snowflake .snowsql .kaggle "
    ".modal.toml .rhistory profiles.yml config.local "
    ".netrc _netrc .pgpass .pg_service.conf .my.cnf .odbc.ini .pypirc .npmrc pip.conf .s3cfg .boto "
    ".git-credentials .databrickscfg .vault-token .htpasswd .*_history rclone.conf kubeconfig "
    "id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore "
    "*.kdbx *.keytab *.tfstate *.tfstate.* *.tfvars *accesskeys.csv kaggle.json token.json "
    "credentials *credentials*.json credentials.y*ml credentials.toml credentials.ini "
    ".secrets* secrets.json secrets.toml secrets.y*ml secrets.ini client_secret*.json "
    "*service?account*.json *serviceaccount*.json "
    "pikuri.toml *.pikuri.json .mcp.json"
).split()
_SECRET_NAME = re.compile("|".join(map(fnmatch.translate, _OUT_OF_BOUNDS)), re.I)
_EXAMPLES = (".example", ".sample", ".template", ".dist")
_CHECKPOINT = re.compile(r"-checkpoint(?=\.[^.]*$|$)")  # JupyterLab's copy of a file that it saved.
_KEY_FILE_VARIABLES = (
    "GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE "
    "KUBECONFIG NETRC PGPASSFILE HF_TOKEN_PATH JUPYTER_RUNTIME_DIR JUPYTER_CONFIG_DIR"
).split()
_OF_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_OF_CODE = (*_OF_ENVIRONMENTS, "__init__.py")
_ENVIRONMENT_FOLDERS = frozenset({"lib", "lib64", "include", "share", "ssl"})
_LIBRARY_FOLDERS = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


def _is_secret_name(name: str) -> bool:
    name = _CHECKPOINT.sub("", name.removesuffix("~").removesuffix(".bak"))
    is_example = name.endswith(_EXAMPLES)
    return bool(_SECRET_NAME.match(name)) and not is_example


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


@dataclass(frozen=True)
class Workspace:
    root: Path
    more: Sequence[Path] = ()
    read_only: Sequence[Path] = ()
    notebook: Path | None = None
    """The open notebook. If it is not known, any notebook may be."""

    @cached_property
    def _private(self) -> frozenset[Path]:
        named = map(Path, filter(None, map(os.environ.get, _KEY_FILE_VARIABLES)))
        own = (
            paths.config_folder(),
            paths.data_folder(),
            self._home / "Library",
            self._home / "AppData",
        )
        linked = []  # A `.env` is often a link to one of several files.
        for root in self.writable:
            with suppress(OSError), os.scandir(root) as entries:
                linked += [
                    Path(e.path) for e in entries if e.is_symlink() and _is_secret_name(e.name)
                ]
        return frozenset(map(real_path, (*own, *named, *linked)))

    @cached_property
    def writable(self) -> list[Path]:
        return [real_path(self.root / os.path.expanduser(each)) for each in (Path(), *self.more)]

    @cached_property
    def readable(self) -> list[Path]:
        return [*self.writable, *map(real_path, self.read_only)]

    @cached_property
    def _home(self) -> Path:
        return real_path(Path.home())

    def _is_closed(self, path: Path) -> bool:
        # Programs keep their tokens in the home folder's hidden entries, under any name.
        if (path.name.startswith(".") and path.parent == self._home) or path in self._private:
            return True
        return _is_secret_name(path.name) and not any(os.path.exists(path / m) for m in _OF_CODE)

    def _within(self, path: Path, roots: Sequence[Path]) -> Path | None:
        holders = (root for root in roots if path.is_relative_to(root))
        return max(holders, key=lambda root: len(root.parts), default=None)

    def _is_behind_a_closed_door(self, path: Path) -> bool:
        root = self._within(path, self.readable)
        below = [each for each in (path, *path.parents) if root and root in each.parents]
        return any(map(self._is_closed, below))

    def resolve(self, name: str, writing: bool = False) -> Path:
        """The real path, or a `ToolError` that says why it may not be used."""
        if not name.strip() or "\0" in name:
            raise ToolError(f"{name!r} is not a path.")
        given = self.writable[0] / os.path.expanduser(name)
        path = real_path(given)
        if not self._within(path, self.writable if writing else self.readable):
            remedy = "The user can add folders to it with the setting `workspace`."
            raise ToolError(f"{name} is outside the workspace. {remedy}")
        if any(map(self._is_behind_a_closed_door, (path, Path(os.path.normpath(given))))):
            raise ToolError(f"{name} may hold credentials or settings, so it is out of bounds.")
        if writing and ".git" in (part.lower() for part in path.parts):
            raise ToolError(f"{name} belongs to Git. Change it with git commands.")
        if writing and self.may_be_open(path):
            raise ToolError(f"{name} may be the open notebook. Change it with the cell tools.")
        return path

    def may_be_open(self, path: Path) -> bool:
        if not self.notebook:
            return path.suffix.lower() == ".ipynb" and path.exists()
        return path.exists() and self.notebook.exists() and path.samefile(self.notebook)

    def shown(self, path: Path) -> str:
        root = self.writable[0]
        return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()

    def walk(self, top: Path, check: Check) -> Iterator[tuple[os.DirEntry[str], bool]]:
        """Each entry below `top`, and whether it is closed. No link or closed folder is entered."""
        waiting, private_names = [str(top)], {path.name for path in self._private}
        while waiting:
            check()
            try:
                with os.scandir(folder := waiting.pop()) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError:
                continue
            at_home, inner = folder == str(self._home), []
            is_environment = any(entry.name in _OF_ENVIRONMENTS for entry in entries)
            skipped = (
                _LIBRARY_FOLDERS | _ENVIRONMENT_FOLDERS if is_environment else _LIBRARY_FOLDERS
            )
            for entry in entries:
                suspect = at_home or entry.name in private_names or _is_secret_name(entry.name)
                closed = suspect and self._is_closed(Path(entry.path))
                yield entry, closed
                is_own = entry.name not in skipped
                if not closed and is_own and entry.is_dir(follow_symlinks=False):
                    inner.append(entry.path)
            waiting += reversed(inner)

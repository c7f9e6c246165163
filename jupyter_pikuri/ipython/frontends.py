"""The frontends that have said hello, and the notebook that each holds."""

from __future__ import annotations

import os
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from .. import __version__
from ..agent.model import Json
from ..conversations.identity import identify
from ..conversations.store import MessageStore


@dataclass
class Frontend:
    client: str
    """The id of its connection to the kernel, which a page reload changes."""
    tab: str
    """The id of its browser tab, which a page reload keeps."""
    path: Path
    notebook: str
    cell_ids: list[str]
    remembers: bool = True
    """Whether its conversations go on from one kernel to the next."""
    former_path: Path | None = None
    settings: Json = field(default_factory=dict)
    """The flags of `pikuri run`."""
    trusts_project: bool = False
    budget: float | None = None


def _on_disk(root: str, path: str) -> Path:
    """Notebook 7 does not tell its root, but that is a folder above the kernel's own."""
    if root or os.path.isabs(path):
        return Path(root, path).expanduser()
    started_for = Path(os.environ.get("JPY_SESSION_NAME") or Path.cwd() / "notebook").absolute()
    # From the depth at which the kernel was started, so that a namesake nearby is not taken.
    depth = len(Path(path).parts) - 1
    folders = [*started_for.parents[depth : depth + 1], *started_for.parents]
    return next((f / path for f in folders if (f / path).is_file()), Path("/", path))


class Frontends:
    def __init__(self, store: MessageStore) -> None:
        self._store = store
        self._by_client: dict[str, Frontend] = {}
        self.other_versions: dict[str, str] = {}

    def get(self, client: str | None) -> Frontend | None:
        return self._by_client.get(client or "")

    def all(self) -> list[Frontend]:
        return list(self._by_client.values())

    def greet(self, hello: Json) -> Frontend | None:
        client = hello["client"]
        if hello["version"] != __version__:
            self.other_versions[client] = hello["version"]
            return None
        path, cell_ids = _on_disk(hello.get("root", ""), hello["path"]), hello["cellIds"]
        remembers = hello.get("remembers", True)
        known = self._by_client.get(client)
        if known and (known.path == path or not known.path.exists()):
            # The same document, perhaps renamed. After "Save As" the old file is still there.
            notebook, former = (
                known.notebook,
                known.former_path if known.path == path else known.path,
            )
        elif remembers:
            notebook, former = identify(self._store, hello["notebook"], path, cell_ids)
        else:
            notebook, former = hello["notebook"] or uuid.uuid4().hex, None
        self._by_client.pop(client, None)
        frontend = Frontend(client, hello["tab"], path, notebook, cell_ids, remembers, former)
        frontend.settings, frontend.budget = hello.get("settings", {}), hello.get("budget")
        frontend.trusts_project = hello.get("trust", False)
        self._by_client[client] = frontend
        return frontend

    def successor(self, frontend: Frontend) -> Frontend:
        """The same notebook in the same tab after a reload. Another tab holds other text."""
        same = (f for f in self.all() if (f.tab, f.notebook) == (frontend.tab, frontend.notebook))
        return [frontend, *same][-1]

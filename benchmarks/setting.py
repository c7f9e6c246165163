"""What the benchmarks share: a private home, and kernels with a stand-in for JupyterLab."""

import os
import queue
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support.kernels import Kernel, Ran, write_kernelspecs
from support.provider import Provider

from jupyter_pikuri import __version__
from jupyter_pikuri.models.client import tell_running_hosts


@contextmanager
def private_home(provider: Provider, parent: str | None = None) -> Iterator[Path]:
    """Every library's telemetry is off, and every endpoint is the stand-in."""
    with tempfile.TemporaryDirectory(dir=parent) as temporary:
        folder = Path(temporary)
        write_kernelspecs(folder / "kernels")
        (folder / "work").mkdir()
        os.environ.update(
            dict.fromkeys(("JUPYTER_PATH", "IPYTHONDIR"), temporary),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "made-up-key"),
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), provider.url),
            **dict.fromkeys(("PIKURI_OLLAMA_URL", "PIKURI_LLAMA_CPP_URL"), provider.url),
            **dict.fromkeys(("OPENAI_BASE_URL", "PIKURI_API_BASE"), f"{provider.url}/v1"),
            PIKURI_HOME=str(folder / "home"),
            PIKURI_MODEL="openai/stand-in",
            PIKURI_APPROVE="all",
            OPENAI_AGENTS_DISABLE_TRACING="1",
            LITELLM_OFFLINE_MODE="true",
            LITELLM_MODE="PRODUCTION",
        )
        try:
            yield folder / "work"
        finally:
            tell_running_hosts("stop")


class Tab(Kernel):
    """Speaks as a JupyterLab tab does, so that turns are drawn in a widget, recorded and stored."""

    def __init__(
        self, folder: Path, environment: dict[str, str], cells: Sequence[str] = ()
    ) -> None:
        super().__init__(folder, environment)
        self.cells = [[f"c{at}", "code", source, at + 1, ""] for at, source in enumerate(cells)]
        self.path = folder / f"{self.client.session.session}.ipynb"
        self.path.write_text("{}")
        self.notebook: str | None = None

    def ask(self, source: str, cell_id: str = "prompt") -> Ran:
        if cell_id not in (cell[0] for cell in self.cells):
            self.cells.append([cell_id, "code", source, None, ""])
        hello = {"version": __version__, "client": self.client.session.session, "tab": "tab"}
        about = {
            "path": str(self.path),
            "notebook": self.notebook,
            "cellIds": [c[0] for c in self.cells[:20]],
        }
        metadata = {"cellId": cell_id, "jupyter_pikuri": {"hello": hello | about}}
        return self.start(source, stdin=True, metadata=metadata)

    def _send(self, comm_id: str, data: dict[str, Any]) -> None:
        content = {"comm_id": comm_id, "data": data}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", content))

    def read(self, ran: Ran, until: Callable[[], object], answers: Sequence[str] = ()) -> Ran:
        deadline = time.monotonic() + 120
        while not until():
            assert time.monotonic() < deadline, "The kernel hangs."
            try:
                message = self.client.get_iopub_msg(timeout=0.01)
            except queue.Empty:
                continue
            content = message["content"]
            data = content.get("data", {}) if message["msg_type"].startswith("comm") else {}
            if data.get("type") == "request":
                self.notebook = data["params"].get("notebook", self.notebook)
                reply = {
                    "type": "reply",
                    "id": data["id"],
                    "now": time.time(),
                    "result": self.cells,
                }
                self._send("jupyter_pikuri", reply)
            elif "frame" in data.get("state", {}) and message["msg_type"] == "comm_open":
                self._send(content["comm_id"], {"method": "custom", "content": {"type": "hello"}})
            if message["parent_header"].get("msg_id") == ran.id:
                ran.messages.append(message)
        return ran

"""nbclient as a frontend that the agent can work with."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

from .. import __version__
from ..agent.events import Event
from ..agent.model import Json
from ..conversations.serial import event_from_json, result_from_json
from ..ipython.kernel import PROTOCOL
from ..replay.files import notebook_id
from .document import Document
from .outcomes import Job, TurnReport

_LOAD = "__import__('jupyter_pikuri')._serve_frontend(get_ipython())"


class Frontend(NotebookClient):
    def __init__(
        self, job: Job, document: Document, on_event: Callable[[Event], None], **options: Any
    ) -> None:
        # nbclient knows cells by position, so it gets a list that the agent's changes never shift.
        ran = nbformat.v4.new_notebook()
        ran.metadata = document.notebook.metadata
        super().__init__(ran, record_timing=False, **options)
        self._job, self._document, self._on_event = job, document, on_event
        self._client_id, self._cell_id = uuid.uuid4().hex, ""
        self.turns: dict[str, TurnReport] = {}

    def _hello(self) -> Json:
        job, metadata = self._job, self._document.notebook.metadata
        return {
            "version": __version__,
            "client": self._client_id,
            "tab": self._client_id,
            "path": str(job.path),
            "notebook": notebook_id(metadata),
            "cellIds": [],
            "remembers": False,
            "settings": job.settings,
            "budget": job.budget,
            "trust": job.trust,
        }

    def _send(self, kind: str, content: Json, metadata: Json | None = None) -> str:
        client: Any = self.kc
        message = client.session.msg(kind, content, metadata=metadata)
        client.shell_channel.send(message)
        return str(message["header"]["msg_id"])

    def _execute(self, code: str, silent: bool = False, **options: object) -> str:
        content = {"code": code, "silent": silent, "allow_stdin": False, "user_expressions": {}}
        metadata = {"cellId": self._cell_id, PROTOCOL: {"hello": self._hello()}}
        return self._send("execute_request", {**content, **options}, metadata)

    async def load_extension(self) -> bool:
        """As JupyterLab does, so that a notebook needs no `%load_ext`."""
        reply = await self.async_wait_for_reply(self._execute(_LOAD, True, store_history=False))
        return bool(reply and reply["content"]["status"] == "ok")

    async def note_language(self) -> None:
        reply = await self.async_wait_for_reply(self._send("kernel_info_request", {}))
        if reply and "language_info" in reply["content"]:
            self.nb.metadata["language_info"] = reply["content"]["language_info"]

    async def run(self, cell: NotebookNode) -> None:
        client: Any = self.kc
        client.execute, self._cell_id = self._execute, cell.id  # Its own sends no metadata.
        self.nb.cells.append(cell)
        await self.async_execute_cell(cell, len(self.nb.cells) - 1)

    def process_message(
        self, msg: Json, cell: NotebookNode, cell_index: int
    ) -> NotebookNode | None:
        if msg["msg_type"] != "comm_msg" or msg["content"]["comm_id"] != PROTOCOL:
            return super().process_message(msg, cell, cell_index)
        data = msg["content"]["data"]
        if data["type"] == "request":
            reply = {"type": "reply", "id": data["id"], "now": time.time()}
            self._send(
                "comm_msg", {"comm_id": PROTOCOL, "data": reply | self._document.serve(data)}
            )
        elif data["type"] in ("event", "start_over", "ended"):
            self._hear_of_turn(data, self.turns.setdefault(data["turn"], TurnReport(cell.id)))
        return None

    def _hear_of_turn(self, data: Json, turn: TurnReport) -> None:
        if data["type"] == "event":
            turn.events.append(event_from_json(data["event"]))
            self._on_event(turn.events[-1])
        elif data["type"] == "start_over":
            turn.events.clear()
        else:
            turn.result, turn.record_id = result_from_json(data["result"]), data["record_id"]

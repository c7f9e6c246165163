"""A frontend's notebook, reached over the channel."""

from __future__ import annotations

import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..agent.model import Check, Json
from ..notebook.protocol import Cell, CellMissing, Conflict, NoAnswer, OutputUpdate, shown_id
from ..replay.record import Record, record_path
from .channel import Channel
from .frontends import Frontend, Frontends
from .queued_cells import QueuedCells

ANSWER_SECONDS = 15.0
_RESEND_SECONDS = 1.5


class RemoteNotebook:
    def __init__(
        self,
        channel: Channel,
        frontends: Frontends,
        frontend: Frontend,
        queued: QueuedCells,
        check: Check,
    ) -> None:
        self._channel, self._frontends, self._frontend = channel, frontends, frontend
        self._queued, self._check = queued, check
        self._clock_offset: float | None = None
        self._first_cells: list[Cell] | None = None

    def attach(self) -> None:
        """Make sure that the frontend is there, and have it keep the notebook's id."""
        rows = self._request("attach", notebook=self._frontend.notebook)
        self._first_cells = [Cell(*row) for row in rows]

    def first_cells(self) -> list[Cell]:
        return self._first_cells or self.cells()

    def cells(self) -> list[Cell]:
        # The turn's first look comes right after `attach`, which brought the cells along.
        first, self._first_cells = self._first_cells, None
        return first or [Cell(*row) for row in self._request("cells")]

    def read(self, cell_id: str) -> Json:
        return dict(self._request("read", id=cell_id))

    def insert(self, cell: Json, after: list[str] | None) -> None:
        self._request("insert", cell=cell, after=after)

    def replace(self, cell_id: str, expected: str, source: str) -> None:
        self._request("replace", id=cell_id, expected=expected, source=source)
        self._queued.supersede(cell_id, source, self._their_time())

    def delete(self, cell_id: str, expected: str) -> None:
        self._request("delete", id=cell_id, expected=expected)
        self.settle(cell_id)

    def settle(self, cell_id: str) -> None:
        self._queued.supersede(cell_id, "", self._their_time())

    def show(self, cell_id: str, update: OutputUpdate, wait: bool) -> bool:
        if wait:
            return bool(self._request("show", id=cell_id, **vars(update)))
        self._send(uuid.uuid4().hex, "show", {"id": cell_id, **vars(update)}, None)
        return True

    def read_record(self) -> str | None:
        text = self._request("read_record")
        return None if text is None else str(text)

    def write_record(self, text: str) -> None:
        self._request("write_record", text=text)

    def _their_time(self) -> float:
        return time.monotonic() + (self._clock_offset or 0)

    def _send(self, request: str, method: str, params: Json, expires: float | None) -> None:
        fields = {"id": request, "method": method, "params": params, "expires": expires}
        self._channel.send("request", to=self._frontend.client, **fields)

    def _request(self, method: str, **params: object) -> Any:
        if not method.endswith("record"):
            self._first_cells = None
        request, replies, arrived = uuid.uuid4().hex, [], threading.Event()

        def hear(reply: Json) -> None:
            if reply["id"] == request:
                replies.append(reply)
                arrived.set()

        self._channel.on("reply", hear)
        resend = time.monotonic()
        deadline = resend + ANSWER_SECONDS
        # A server keeps messages for a browser that is away. This one must not act once given up.
        expires = None if self._clock_offset is None else deadline + self._clock_offset - 1
        self._send(request, method, params, expires)
        while not arrived.wait(0.002):
            self._check()
            if time.monotonic() > deadline:
                raise NoAnswer(
                    "The notebook did not answer: its tab may be closed or offline. "
                    "Whether the request took effect is unknown."
                )
            if time.monotonic() > resend + _RESEND_SECONDS:
                resend, self._frontend = time.monotonic(), self._frontends.successor(self._frontend)
                self._send(request, method, params, expires)
        return self._outcome(replies[0], str(params.get("id")))

    def _outcome(self, reply: Json, cell_id: str) -> Any:
        self._clock_offset = reply["now"] - time.monotonic()
        if "conflict" in reply:
            raise Conflict(reply["conflict"])
        if "missing" in reply:
            raise CellMissing(f"The cell {shown_id(cell_id)} is no longer in the notebook.")
        if "error" in reply:
            raise NoAnswer(f"The notebook could not do that: {reply['error']}")
        return reply.get("result")


@dataclass(frozen=True)
class RemoteRecord:
    """`pikuri run` keeps the record itself, so that the kernel may be on another machine."""

    notebook: RemoteNotebook
    path: Path

    def load(self) -> Record:
        text = self.notebook.read_record()
        return (
            Record() if text is None else Record.loads(text.encode(), record_path(self.path).name)
        )

    def save(self, record: Record) -> None:
        self.notebook.write_record(record.dumps())

"""Every use of ipykernel's private API.

A frontend's messages queue behind the running cell, so a click could never answer it. The tap
reads them off the shell socket as they arrive.
"""

from __future__ import annotations

import hmac
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..agent.model import Json

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Receive = Callable[[Json], None]
PROTOCOL = "jupyter_pikuri"
"""Our comm id, and our key in an execute request's metadata."""
_PUMP_SECONDS = 0.005


def kernel_of(shell: InteractiveShell) -> Any:
    return getattr(shell, "kernel", None)


@dataclass(frozen=True)
class ExecuteRequest:
    code: str = ""
    client: str | None = None
    cell_id: str | None = None
    can_prompt: bool = False
    """False under nbclient and its kin, where nobody watches."""
    sent_at: float = math.inf
    metadata: Json = field(default_factory=dict)
    """What our own frontends add."""


def current_request(kernel: Any) -> ExecuteRequest:
    if kernel is None:
        return ExecuteRequest()
    parent = kernel.get_parent("shell")
    header, content, metadata = (parent.get(p) or {} for p in ("header", "content", "metadata"))
    date = header.get("date")
    return ExecuteRequest(
        content.get("code", ""),
        header.get("session"),
        metadata.get("cellId"),
        bool(content.get("allow_stdin")),
        date.timestamp() if isinstance(date, datetime) else math.inf,
        # JupyterLab passes on a cell's own metadata, which anyone may have written.
        metadata.get(PROTOCOL, {}) if "deletedCells" not in metadata else {},
    )


def publish_comm_message(kernel: Any, comm_id: str, data: Json) -> None:
    content = {"comm_id": comm_id, "data": data}
    kernel.session.send(kernel.iopub_socket, "comm_msg", content, kernel.get_parent("shell"))


@contextmanager
def count_taken(shell: InteractiveShell) -> Iterator[None]:
    """Older IPythons count a cell after its run, so the agent's cells would share its count."""
    running: Any = shell.displayhook.exec_result
    late = int(running is not None and running.execution_count == shell.execution_count)
    shell.execution_count += late
    try:
        yield
    finally:
        shell.execution_count -= late


def keep_execution_count(kernel: Any) -> None:
    """The running cell would otherwise get the count of the last cell that the agent ran."""
    if "finish_metadata" in vars(kernel):
        return  # An earlier turn of this cell saw to it.
    count, asking = kernel.shell.execution_count - 1, kernel.get_parent("shell").get("header")

    def finish_metadata(parent: Json, metadata: Json, reply: Json) -> Any:
        del kernel.finish_metadata
        if parent["header"] == asking:  # A widget's callback may have asked, which has no reply.
            reply["execution_count"] = count
        return kernel.finish_metadata(parent, metadata, reply)

    kernel.finish_metadata = finish_metadata


class ShellTap:
    """Delivers the messages of chosen comms at once, while a cell runs."""

    def __init__(self, kernel: Any) -> None:
        self._session = getattr(kernel, "session", None)
        self._stream: Any = getattr(kernel, "shell_stream", None)
        self._forward: Any = getattr(self._stream, "_recv_callback", None)
        # ipykernel 7 reads the socket on a thread of its own. In 6 nobody does during a cell.
        self._threaded = getattr(kernel, "shell_channel_thread", None) is not None
        self._receivers: dict[str, Receive] = {}
        self._pumped_at = 0.0
        self.works = self._forward is not None and self._session is not None

    @property
    def heard_until(self) -> float:
        """The time up to which any message has been delivered."""
        return time.monotonic() if self._threaded else self._pumped_at

    def listen(self, comm_id: str, receive: Receive) -> None:
        if self.works:
            self._receivers[comm_id] = receive
            self._stream._recv_callback = self._tap

    def forget(self, comm_id: str) -> None:
        if self._receivers.pop(comm_id, None) and not self._receivers:
            self._stream._recv_callback = self._forward

    def pump(self) -> None:
        """Call this in every wait."""
        if self._threaded or not self._receivers:
            return
        due = time.monotonic() >= self._pumped_at + _PUMP_SECONDS
        if due and threading.current_thread() is threading.main_thread():
            import zmq

            self._stream.flush(zmq.POLLIN)
            self._pumped_at = time.monotonic()

    def _tap(self, frames: list[Any]) -> Any:
        content = self._comm_content(frames)
        if receive := self._receivers.get(content.get("comm_id", "")):
            return receive(content.get("data") or {})
        return self._forward(frames)

    def _comm_content(self, frames: list[Any]) -> Json:
        session: Any = self._session
        try:
            signature, *signed = session.feed_identities([bytes(f) for f in frames])[1][:5]
            # Not `deserialize`: it remembers the signature, and would refuse the message later.
            if not hmac.compare_digest(signature, session.sign(signed)):
                return {}
            is_comm = session.unpack(signed[0])["msg_type"] == "comm_msg"
            return dict(session.unpack(signed[3])) if is_comm else {}
        except (ValueError, LookupError, TypeError):
            return {}  # The kernel reports it.

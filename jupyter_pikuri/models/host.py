"""The model host: one process that keeps litellm and embedded models loaded for every kernel."""

from __future__ import annotations

import asyncio
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import orjson

from .. import __version__
from ..agent.model import Delta, Json, ModelError, Request
from . import environment, wire
from .backends import LITELLM_SWITCHES, Backends
from .embedding_runtime import embed
from .route import Route

IDLE_SECONDS = float(os.environ.get("PIKURI_HOST_IDLE_SECONDS", 600))
_LONGEST_REQUEST_BYTES = 256 * 2**20
_SWITCHES = {**LITELLM_SWITCHES, "HF_HUB_DISABLE_TELEMETRY": "1", "RUST_LOG": "off"}


class _Outbox:
    """Joins the deltas of one pass of the event loop, so that a fast stream costs few writes."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._waiting: list[Delta] = []

    def add(self, delta: Delta) -> None:
        if self._waiting and (delta.kind != self._waiting[0].kind or delta.kind == "progress"):
            self._flush()
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._flush)
        self._waiting.append(delta)

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting and not self._writer.is_closing():
            text = "".join(delta.text for delta in waiting)
            self._writer.write(wire.encode(Delta(waiting[0].kind, text, waiting[0].fraction)))

    def send(self, item: wire.Item | ModelError) -> None:
        self._flush()
        self._writer.write(wire.encode(item))


class Host:
    def __init__(self) -> None:
        self._backends = Backends()
        self._connections = 0
        self._kernels = 0
        self._stop = asyncio.Event()
        self._idle_timer: asyncio.TimerHandle | None = None

    async def serve(self, listener: socket.socket) -> None:
        await asyncio.start_unix_server(
            self._connected, sock=listener, limit=_LONGEST_REQUEST_BYTES
        )
        self._count(0)
        await self._stop.wait()

    def _count(self, change: int) -> None:
        self._connections += change
        if self._idle_timer:
            self._idle_timer.cancel()
        if not self._connections:
            self._idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop.set)

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._count(+1)
        try:
            with suppress(ConnectionError, ValueError):
                asked = orjson.loads(await reader.readline())
                work = asyncio.create_task(self._answer(asked, _Outbox(writer)))
                try:
                    await reader.read()  # Hanging up is how a kernel cancels.
                finally:
                    work.cancel()
        finally:
            writer.close()
            self._count(-1)

    async def _answer(self, asked: Json, outbox: _Outbox) -> None:
        environment.use(asked.get("environment", {}) | _SWITCHES)
        try:
            outbox.send(await self._do(asked, outbox))
        except ModelError as error:
            outbox.send(error)
        except Exception as error:
            outbox.send(ModelError("setup", f"The model host failed: {error!r}"))

    async def _do(self, asked: Json, outbox: _Outbox) -> wire.Item:
        if asked["op"] == "attach":
            self._kernels += 1
            try:
                await asyncio.Future()
            finally:
                self._kernels -= 1
        if asked["op"] == "embed":
            return {"vectors": await asyncio.to_thread(embed, asked["repo"], asked["texts"])}
        unused = not self._kernels and os.getpid() not in asked.get("spare", ())
        if asked["op"] == "stop" or (asked["op"] == "stop_if_unused" and unused):
            self._stop.set()
        if "route" not in asked:
            return {
                "pid": os.getpid(),
                "version": __version__,
                "python": sys.executable,
                "kernels": self._kernels,
                "backends": self._backends.loaded,
            }
        route = Route(**asked["route"])
        backend = await self._backends.get(route)
        if asked["op"] == "info":
            return await backend.info(route)
        return await backend.complete(route, Request(**asked["request"]), outbox.add)


def main(path: Path, listener: socket.socket, lock: int) -> None:
    """Serve on a socket that the starting process has bound, holding its lock until the end."""
    os.set_inheritable(lock, False)
    listener.set_inheritable(False)
    os.environ.update(_SWITCHES)
    environment.install()
    # From here on, stderr could only get libraries' chatter, which may quote a key.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    path.with_suffix(".log").unlink(missing_ok=True)
    asyncio.new_event_loop().run_until_complete(Host().serve(listener))
    path.unlink(missing_ok=True)
    os._exit(0)  # A download or a model's threads would hold up a normal exit.


if __name__ == "__main__":
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])), int(sys.argv[3]))

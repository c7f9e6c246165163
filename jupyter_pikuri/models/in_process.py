"""The host's backends on a thread of this process."""

from __future__ import annotations

import asyncio
import os
import queue
import threading
from collections.abc import Generator
from functools import cache

from ..agent.controls import POLL_SECONDS
from ..agent.model import Check, Delta, Request
from . import wire
from .backends import LITELLM_SWITCHES, Backends
from .route import Route


@cache
def _runtime() -> tuple[asyncio.AbstractEventLoop, Backends]:
    for name, value in LITELLM_SWITCHES.items():
        os.environ.setdefault(name, value)
    loop = asyncio.new_event_loop()  # One for good: litellm leaves its logging tasks on it.
    threading.Thread(target=loop.run_forever, name="pikuri-models", daemon=True).start()
    return loop, Backends(in_host=False)


def ask(route: Route, request: Request | None, check: Check) -> Generator[wire.Item, None, None]:
    loop, backends = _runtime()
    deltas: queue.SimpleQueue[Delta | None] = queue.SimpleQueue()

    async def work() -> wire.Item:
        backend = await backends.get(route)
        if request is None:
            return await backend.info(route)
        return await backend.complete(route, request, deltas.put)

    future = asyncio.run_coroutine_threadsafe(work(), loop)
    future.add_done_callback(lambda _: deltas.put(None))
    try:
        while True:
            check()
            try:
                delta = deltas.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if delta is None:
                break
            yield delta
        yield future.result()
    finally:
        future.cancel()

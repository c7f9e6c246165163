"""Running a coroutine to its end on the calling thread, where an interrupt reaches it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from .controls import POLL_SECONDS
from .model import Check

T = TypeVar("T")
_CLEANUP_SECONDS = 0.05
_local = threading.local()


@contextmanager
def _outer_loop_set_aside() -> Iterator[None]:
    """A kernel's own loop is mid-cell and cannot be re-entered. asyncio has no public way out."""
    outer = asyncio._get_running_loop()
    task = asyncio.current_task() if outer else None
    if outer and task:
        asyncio.tasks._leave_task(outer, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(outer)
        if outer and task:
            asyncio.tasks._enter_task(outer, task)


def run_to_end(awaitable: Awaitable[T], check: Check = lambda: None) -> T:
    # Loops are reused, because clients that one call opens are bound to its loop.
    idle: list[asyncio.AbstractEventLoop] = _local.__dict__.setdefault("idle", [])
    loop = idle.pop() if idle else asyncio.new_event_loop()
    try:
        with _outer_loop_set_aside():
            task = asyncio.ensure_future(awaitable, loop=loop)
            try:
                while not task.done():
                    check()
                    loop.run_until_complete(asyncio.wait([task], timeout=POLL_SECONDS))
                return task.result()
            finally:
                if task.cancel():
                    loop.run_until_complete(asyncio.wait([task], timeout=_CLEANUP_SECONDS))
                elif not task.cancelled():
                    task.exception()  # Marks it as seen.
    finally:
        idle.append(loop)

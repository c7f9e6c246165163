"""Where jobs run: on threads of this process, each with its kernel, or on a Dask cluster."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..models.client import leave, tell_running_hosts
from .execution import Report, run_job
from .outcomes import Job, Outcome, UsageError

_CLUSTER_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Pool:
    executor: Executor
    stop: Any
    """An event that every job can see."""
    run: Callable[..., Outcome]


@contextmanager
def ending_new_hosts() -> Iterator[None]:
    older = {state["pid"] for state in tell_running_hosts("status")}
    try:
        yield
    finally:
        leave(spare=older)


@contextmanager
def local_pool(jobs: int, reporter: Callable[[Job], Report]) -> Iterator[Pool]:
    with ending_new_hosts(), ThreadPoolExecutor(jobs) as executor:
        yield Pool(executor, threading.Event(), lambda job, stop: run_job(job, stop, reporter(job)))


class _Seldom:
    """Each look at a cluster's event is a round trip to its scheduler."""

    def __init__(self, event: Any) -> None:
        self._event, self._is_set, self._due = event, False, 0.0

    def is_set(self) -> bool:
        if not self._is_set and time.monotonic() >= self._due:
            self._is_set, self._due = self._event.is_set(), time.monotonic() + _CLUSTER_POLL_SECONDS
        return self._is_set


def _run_on_worker(job: Job, stop: Any) -> Outcome:
    with ending_new_hosts():
        return run_job(job, _Seldom(stop))


@contextmanager
def dask_pool(address: str) -> Iterator[Pool]:
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs jupyter_pikuri's extra `dask`.") from None
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot reach the Dask scheduler: {error}") from None
    with client, client.get_executor(pure=False) as executor:
        yield Pool(executor, distributed.Event(f"pikuri-{uuid.uuid4().hex}"), _run_on_worker)

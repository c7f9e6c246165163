"""Waiting for blocking work in a way that a stop cuts short."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from .controls import POLL_SECONDS
from .model import Check

T = TypeVar("T")


def result_of(future: Future[T], check: Check) -> T:
    """The future is cancelled if the wait is given up."""
    try:
        while not wait([future], POLL_SECONDS).done:
            check()
        return future.result()
    finally:
        future.cancel()


def in_thread(work: Callable[[], T], check: Check) -> T:
    """Work that is given up runs to its end unheard, so it must have a time limit of its own."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # An executor would hold up the exit.
    return result_of(future, check)

"""Turning the kernel's interrupt, the Stop button and the time limit into the end of a turn."""

from __future__ import annotations

import _thread
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ..agent.controls import Cancellable

_REPEAT_SECONDS = 0.25


def _children() -> set[Any]:
    import psutil

    children = psutil.Process().children(recursive=True)
    return {child for child in children if _in_our_session(child.pid)}


def _in_our_session(pid: int) -> bool:
    with suppress(OSError, AttributeError):
        return os.getsid(pid) == os.getsid(0)  # The model host does not.
    return False


class TurnControl(Cancellable):
    def __init__(self, pump: Callable[[], None], in_kernel: bool) -> None:
        super().__init__()
        self._pump = pump
        self._in_kernel = in_kernel
        self._timed_out = False
        self._interruptible = False

    def check(self) -> None:
        self._pump()
        super().check()

    def stop(self) -> None:
        """Stop from any thread, running code and its child processes included."""
        self.cancel()
        if threading.current_thread() is not threading.main_thread():
            self._interrupt(whole_group=True)

    def _keep_time(self, timeout: float, ended: threading.Event, older: set[Any]) -> None:
        # A little late, so that a wait which looks at the clock itself ends first.
        delay = min(timeout + 0.1, threading.TIMEOUT_MAX)
        while not ended.wait(delay):
            self._timed_out = True
            for child in _children() - older:  # The user's own servers and jobs run on.
                with suppress(Exception):
                    child.send_signal(signal.SIGINT)
            self._interrupt(whole_group=False)
            delay = _REPEAT_SECONDS  # Code may catch it and carry on.

    def _interrupt(self, whole_group: bool) -> None:
        if not self._interruptible:
            return
        if os.name == "nt":
            _thread.interrupt_main()
        elif whole_group and self._in_kernel and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGINT)
        else:
            os.kill(os.getpid(), signal.SIGINT)

    def _on_signal(self, *_: object) -> None:
        # Noted as well as raised, because `!commands` and many libraries swallow the exception.
        if not self._timed_out:
            self.cancel()
        if self._interruptible:
            raise KeyboardInterrupt

    @contextmanager
    def put_off(self) -> Iterator[None]:
        """An interrupt in here is noted, and ends the turn at its next check."""
        before, self._interruptible = self._interruptible, False
        try:
            yield
        finally:
            self._interruptible = before

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Outside `interruptible`, an interrupt is only noted, so that it tears nothing down."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                before = signal.signal(signal.SIGINT, self._on_signal)
                stack.callback(signal.signal, signal.SIGINT, before)
            yield

    @contextmanager
    def interruptible(self, timeout: float | None = None) -> Iterator[None]:
        ended = threading.Event()
        try:
            self._interruptible = threading.current_thread() is threading.main_thread()
            if timeout:
                watch = (timeout, ended, _children())
                threading.Thread(target=self._keep_time, args=watch, daemon=True).start()
            yield
        finally:
            self._interruptible = False
            ended.set()

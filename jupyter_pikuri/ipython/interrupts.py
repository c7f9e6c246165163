"""Turning the kernel's interrupt, the Stop button and the time limit into the end of a turn."""

from __future__ import annotations

import _thread
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ..agent.controls import Cancellable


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
            self._interrupt()

    def _time_out(self) -> None:
        self._timed_out = True
        self._interrupt()

    def _interrupt(self) -> None:
        if not self._interruptible:
            return
        if os.name == "nt":
            _thread.interrupt_main()
        elif self._in_kernel and os.getpgrp() == os.getpid():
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
    def installed(self) -> Iterator[None]:
        """Outside `interruptible`, an interrupt is only noted, so that it tears nothing down."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                before = signal.signal(signal.SIGINT, self._on_signal)
                stack.callback(signal.signal, signal.SIGINT, before)
            yield

    @contextmanager
    def interruptible(self, timeout: float | None = None) -> Iterator[None]:
        # A little late, so that a wait which looks at the clock itself ends first.
        timer = threading.Timer(min((timeout or 0) + 0.1, threading.TIMEOUT_MAX), self._time_out)
        try:
            self._interruptible = threading.current_thread() is threading.main_thread()
            if timeout:
                timer.start()
            yield
        finally:
            self._interruptible = False
            timer.cancel()

"""Streaming a run's outputs into the real cell."""

from __future__ import annotations

import threading
import time

from ..agent.outputs import Output, OutputLog, stream
from .protocol import Notebook, OutputUpdate

_INTERVAL_SECONDS = 0.05
_CHARACTERS_PER_SECOND = 1_000_000


def _added(before: list[Output], now: list[Output]) -> list[Output] | None:
    """What to append to `before` to get `now`, or None if appending cannot."""
    if now[: len(before)] == before:
        return now[len(before) :]
    if len(now) < len(before) or now[: len(before) - 1] != before[:-1]:
        return None
    old, new = before[-1], now[len(before) - 1]
    if "text" in old and old["name"] == new.get("name") and new["text"].startswith(old["text"]):
        return [stream(new["text"][len(old["text"]) :], new["name"]), *now[len(before) :]]
    return None


class CellWriter:
    def __init__(self, notebook: Notebook, cell_id: str, count: int, in_turn: bool) -> None:
        self._notebook, self._cell_id, self._count = notebook, cell_id, count
        self._log = OutputLog(kept_characters=500_000, kept_outputs=500)
        self._sent: list[Output] = []
        self._number = 0
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._due = 0.0
        self._finished = False
        notebook.show(cell_id, OutputUpdate(0, [], None, running=True, in_turn=in_turn), wait=False)

    def add(self, output: Output) -> None:
        self._log.add(output)
        if not self._timer and not self._finished:
            delay = max(_INTERVAL_SECONDS, self._due - time.monotonic())
            self._timer = threading.Timer(delay, self._send_so_far)
            self._timer.daemon = True
            self._timer.start()

    def _send_so_far(self) -> None:
        with self._lock:
            self._timer = None
            if not self._finished:
                update = self._next(running=True)
                self._notebook.show(self._cell_id, update, wait=False)
                self._due = time.monotonic() + len(str(update.outputs)) / _CHARACTERS_PER_SECOND

    def _next(self, running: bool) -> OutputUpdate:
        outputs = list(map(self._for_file, self._log.outputs()))
        added = _added(self._sent, outputs)
        self._sent, self._number = outputs, 0 if added is None else self._number + 1
        count = None if running else self._count
        return OutputUpdate(self._number, outputs if added is None else added, count, running)

    def _for_file(self, output: Output) -> Output:
        output.pop("transient", None)
        is_result = output["output_type"] == "execute_result"
        return {**output, "execution_count": self._count} if is_result else output

    def finish(self, wait: bool) -> None:
        with self._lock:
            self._finished = True
            update = self._next(running=False)
        if not self._notebook.show(self._cell_id, update, wait):
            self._notebook.show(self._cell_id, OutputUpdate(0, self._sent, self._count), wait)

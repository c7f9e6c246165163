"""What a call shows while it runs: masked, logged, and joined when it comes in a flood."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable

from .controls import POLL_SECONDS
from .outputs import Output, OutputLog, stream
from .secrets import Secrets, StreamMask

_REFRESH_SECONDS = 0.25
_UNJOINED_WRITES = 50
_LONG_WRITE = 1_000


class LiveOutput:
    """Safe to use from several threads."""

    def __init__(self, secrets: Secrets, emit: Callable[[Output], None]) -> None:
        self._secrets, self._emit = secrets, emit
        self.log = OutputLog()
        self._masks: dict[str, StreamMask] = defaultdict(lambda: StreamMask(secrets))
        self._refresh_at = 0.0
        self._burst: list[str] = []
        self._burst_name, self._writes = "", 0
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def show(self, output: Output) -> None:
        with self._lock:
            name = output["name"] if output["output_type"] == "stream" else None
            if self._burst and name != self._burst_name:
                self._end_burst()
            if not name:
                self.flush()
                return self._add(self._secrets.mask_all(output))
            self._burst.append(output["text"])
            self._burst_name, self._writes = name, self._writes + 1
            if self._writes <= _UNJOINED_WRITES or len(output["text"]) > _LONG_WRITE:
                self._end_burst()
            elif not self._timer:
                self._timer = threading.Timer(POLL_SECONDS, self._pause)
                self._timer.daemon = True
                self._timer.start()

    def _pause(self) -> None:
        with self._lock:
            self._timer, self._writes = None, 0
            self._end_burst()

    def _end_burst(self) -> None:
        if time.monotonic() >= self._refresh_at:  # Code may load a key and then print it.
            self._secrets.refresh()
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS
        burst, self._burst = "".join(self._burst), []
        if burst and (text := self._masks[self._burst_name].feed(burst)):
            self._add(stream(text, self._burst_name))

    def flush(self) -> None:
        with self._lock:
            self._end_burst()
            for name, mask in self._masks.items():
                if text := mask.flush():
                    self._add(stream(text, name))

    def _add(self, output: Output) -> None:
        self.log.add(output)
        self._emit(output)

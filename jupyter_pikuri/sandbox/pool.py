"""Python workers that wait with pandas imported. Each runs one script, so no state carries over."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..agent.model import Check, Json
from ..agent.outputs import OutputLog, output_text, stream
from ..agent.tool import ToolError
from . import bubblewrap, process, worker
from .copies import encode, encode_variables

Outcome = Literal["ok", "error", "timed out", "too much output", "crashed", "not copied"]
Function = Callable[[list[object], Json], object]
"""Takes a script's arguments. A `ToolError` is raised in the script."""
# Left alone, these libraries reserve gigabytes that would count against the limit.
_LEAN = {
    "OPENBLAS_NUM_THREADS": "2",
    "POLARS_MAX_THREADS": "2",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_MOST_MESSAGE_CHARACTERS = 20_000_000


@dataclass
class ScriptRun:
    outcome: Outcome = "crashed"
    output: str = ""
    error: str = ""
    error_type: str = ""
    figures: list[str] = field(default_factory=list)
    """PNGs in base64."""


class _Over(Exception):
    pass


class SandboxPool:
    def __init__(
        self, size: int = 1, timeout: float = 60, memory: int = 4 * 2**30, output: int = 1_000_000
    ) -> None:
        """`size` workers wait. A script gets so many seconds, bytes and printed characters."""
        self._size, self._timeout, self._memory, self._output = size, timeout, memory, output
        self._idle: deque[tuple[subprocess.Popen[bytes], bool]] = deque()
        self._lock = threading.RLock()

    def _start(self, contained: bool) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-W", "ignore", worker.__file__, str(self._memory)]
        if contained:
            command = bubblewrap.contained(
                command, bubblewrap.Walls(readable=[Path(worker.__file__)])
            )
        environment = bubblewrap.environment(network=False) | _LEAN
        return process.start(command, environment, Path(tempfile.gettempdir()), subprocess.PIPE)

    def warm(self, wait: bool = False) -> None:
        """Start workers until `size` are waiting."""
        with self._lock:
            contained = not bubblewrap.why_no_sandbox()
            while len(self._idle) < self._size:
                self._idle.append((self._start(contained), contained))
            for waiting, _ in self._idle if wait else ():
                process.wait_for_output(waiting)

    def _take(self, contained: bool) -> subprocess.Popen[bytes]:
        with self._lock:
            while self._idle:
                waiting, is_contained = self._idle.popleft()
                if waiting.poll() is None and is_contained == contained:
                    return waiting
                process.end(waiting)
        return self._start(contained)

    def run(
        self,
        script: str,
        variables: Mapping[str, bytes] | None = None,
        functions: Mapping[str, Function] | None = None,
        check: Check = lambda: None,
        contained: bool = True,
    ) -> ScriptRun:
        """`variables` come from `encode_variables`. With no sandbox, `contained` must be False."""
        variables, functions = variables or {}, functions or {}
        task = {"script": script, "variables": list(variables), "functions": list(functions)}
        try:
            # A worker that is dying still looks alive. If it never began, a fresh one is safe.
            for get_worker in (self._take, self._start):
                exchange = _Exchange(get_worker(contained), functions, self._output)
                result = exchange.run([encode(task), *variables.values()], self._timeout, check)
                if exchange.began or result.outcome != "crashed":
                    break
            return result
        finally:
            self.warm()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                process.end(self._idle.pop()[0])


class _Exchange:
    """The script can write anything to either stream, so all of it is taken as JSON or text."""

    def __init__(
        self, running: subprocess.Popen[bytes], functions: Mapping[str, Function], most_output: int
    ) -> None:
        self._running, self._functions, self._most_output = running, functions, most_output
        self._result, self._printed = ScriptRun(), OutputLog()
        self._unread: list[str] = []
        self.began = False
        self._heard = {"stdout": 0, "stderr": 0}

    def _send(self, pieces: Sequence[bytes]) -> None:
        assert self._running.stdin
        own = os.fdopen(os.dup(self._running.stdin.fileno()), "wb")

        def write() -> None:
            with suppress(OSError), own:
                own.writelines(pieces)

        threading.Thread(target=write, daemon=True).start()  # The worker may never read it.

    def run(self, task: Sequence[bytes], timeout: float, check: Check) -> ScriptRun:
        result = self._result
        self._send(task)
        try:
            if process.follow(self._running, timeout, self._hear, check) is None:
                result.outcome, result.error = "timed out", f"It ran for over {timeout:g} s."
        except _Over:
            result.outcome, result.error = (
                "too much output",
                "It printed too much. Print a summary.",
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            result.outcome = "crashed"
        if result.outcome == "crashed":
            result.error = "The worker died, perhaps for lack of memory."
        result.output = "".join(map(output_text, self._printed.outputs()))
        return result

    def _hear(self, text: str, name: str) -> float:
        """Gives the time spent in functions and their approvals, which is not the script's."""
        self._heard[name] += len(text)
        if self._heard[name] > (
            self._most_output if name == "stderr" else _MOST_MESSAGE_CHARACTERS
        ):
            raise _Over
        if name == "stderr":
            self._printed.add(stream(text))
            return 0
        started = time.monotonic()
        self._unread.append(text)
        if "\n" in text:
            *lines, rest = "".join(self._unread).split("\n")
            self._unread = [rest]
            for line in lines:
                message = json.loads(line)
                if "began" in message:
                    self.began = True
                else:
                    self._act(message)
        return time.monotonic() - started

    def _act(self, message: Json) -> None:
        result = self._result
        if "call" in message:
            try:
                value = self._functions[message["call"]](
                    list(message["args"]), dict(message["kwargs"])
                )
                self._send([encode(None), *encode_variables({"its result": value}).values()])
            except ToolError as error:
                self._send([encode(str(error))])
        elif "done" in message:
            result.error, result.error_type = (
                str(message.get("error", "")),
                str(message.get("type", "")),
            )
            result.outcome = (
                "not copied"
                if message["done"] == "not copied"
                else "error"
                if result.error
                else "ok"
            )
            result.figures = list(map(str, message.get("figures", ())))

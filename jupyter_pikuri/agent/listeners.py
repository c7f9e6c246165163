"""Ready-made listeners. Any function that takes an event is one too."""

from __future__ import annotations

import difflib
import json
import sys
import threading
import time
from dataclasses import replace
from typing import TextIO, TypeVar

from . import events
from .configurator import log
from .events import Event, Listener
from .model import Usage
from .outputs import output_text
from .text import count, reveal_hidden, without_escapes

E = TypeVar("E", bound=Event)
STATUS_WORDS = {
    "ok": "done",
    "error": "failed",
    "denied": "denied",
    "cancelled": "stopped",
    "skipped": "not run",
}


def call_source(call: events.ToolRequested) -> str:
    """All that a person needs to see to judge a call."""
    code, before = call.proposal.code, call.proposal.before
    if code is not None and before is not None:
        old = before.split("\n") if before else []
        lines = difflib.unified_diff(old, code.split("\n"), n=10**6, lineterm="")
        return reveal_hidden("\n".join(list(lines)[3:]) or code)
    if code is not None:
        return reveal_hidden(code)
    return reveal_hidden(json.dumps(call.arguments, ensure_ascii=False, indent=2))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {seconds % 60:.0f} s"


def attempt_line(record: events.AttemptRecord) -> str:
    tokens = count(record.usage.input_tokens + record.usage.output_tokens, "token")
    times = f"written in {duration(record.generation_seconds)}, ran {duration(record.run_seconds)}"
    return f"Attempt {record.number}: {record.outcome} · {tokens} · {times}"


class InMemoryListener:
    def __init__(self) -> None:
        self.events: list[Event] = []

    def __call__(self, event: Event) -> None:
        self.events.append(event)

    def of_type(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]


class TokenLogListener:
    """Logs each model call's tokens and cost at INFO level, and keeps the total."""

    def __init__(self) -> None:
        self.total = Usage()

    def __call__(self, event: Event) -> None:
        if isinstance(event := events.innermost(event), events.ReplyFinished):
            self.total += event.usage
            log.info("%s on %s: %s", event.agent_id, event.model, event.usage)


class TerminalListener:
    """Writes the turn as plain text while it happens."""

    def __init__(self, file: TextIO | None = None, *, ending: bool = True) -> None:
        file = file or sys.stdout
        # Bound now: while a tool runs, the stream's `write` leads back into the tool's output.
        self._write_raw, self._flush = file.write, file.flush
        self._ending = ending
        self._at_line_start = True
        self._indent = ""
        self._live = self._recalled = False
        self._progress = ""
        self._model = ""
        self._within = ""

    def __call__(self, event: Event) -> None:
        match event:
            case events.TurnStarted():
                self._model = event.model
            case events.TextDelta():
                self._write(event.text)
            case events.ReasoningDelta():
                self._write(event.text, "  ~ ")
            case events.Progress():
                done = "" if event.fraction is None else f" {int(event.fraction * 10) * 10}%"
                if event.text + done != self._progress:
                    self._progress = event.text + done
                    self._line(f"[{self._progress}]")
            case events.Retrying() | events.Notice() | events.Steered() | events.Replayed():
                self._line(f"[{event.text}]")
            case events.Nested(event=inner):
                if isinstance(inner, events.AttemptRecord):
                    self._line(f"[{attempt_line(inner)}]")
                elif isinstance(inner, events.ToolRequested | events.ToolFinished | events.Notice):
                    self._within = f"{inner.agent_id}: "
                    self(inner)
                    self._within = ""
            case events.ToolRequested():
                self._live, self._recalled = False, event.proposal.recalled
                self._line(f"> {self._within}{event.name} {event.proposal.label}".rstrip())
                self._line(call_source(event), "  | ")
            case events.ToolOutput():
                self._live = True
                self._write(output_text(event.output), "    ")
            case events.ToolFinished():
                if not self._live:
                    self._write("".join(map(output_text, event.outputs)), "    ")
                took = f" in {duration(event.step.seconds)}" if event.step.seconds >= 0.001 else ""
                status = STATUS_WORDS[event.step.status] + took
                self._line(f"  {'from the record' if self._recalled else status}")
            case events.TurnFinished(result=result):
                if result.usage.calls:
                    calls = count(result.usage.calls, "model call")
                    sources = ", ".join(result.sources)
                    self._line(f"-- {self._model} · {calls} · {result.usage} · from {sources}")
                self._line(result.reason if self._ending else "")

    def _line(self, text: str, indent: str = "") -> None:
        self._end_line()
        self._write(text, indent)
        self._end_line()

    def _end_line(self) -> None:
        if not self._at_line_start:
            self._write("\n", self._indent)

    def _write(self, text: str, indent: str = "") -> None:
        if indent != self._indent:
            self._end_line()
            self._indent = indent
        for line in without_escapes(text).splitlines(keepends=True):
            self._write_raw((indent if self._at_line_start else "") + line)
            self._at_line_start = line.endswith(("\n", "\r"))
        self._flush()


class RateLimitedListener:
    """Joins text deltas so that `listener` gets at most `per_second` of them.

    No text is dropped or reordered: any other event, or a pause, sends on what is waiting.
    """

    def __init__(self, listener: Listener, per_second: float = 20) -> None:
        self._listener = listener
        self._interval = 1 / per_second
        self._waiting: list[events.TextDelta | events.ReasoningDelta] = []
        self._due = 0.0
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def __call__(self, event: Event) -> None:
        with self._lock:
            first = self._waiting[0] if self._waiting else event
            if (type(first), first.agent_id) != (type(event), event.agent_id):
                self.flush()
            if not isinstance(event, events.TextDelta | events.ReasoningDelta):
                return self._listener(event)
            self._waiting.append(event)
            delay = self._due - time.monotonic()
            if delay <= 0:
                self.flush()
            elif not self._timer:
                self._timer = threading.Timer(delay, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if self._waiting:
                joined = replace(self._waiting[0], text="".join(e.text for e in self._waiting))
                self._waiting.clear()
                self._due = time.monotonic() + self._interval
                self._listener(joined)

"""Traces as JSON Lines, through `logging`."""

from __future__ import annotations

import json
import logging
import os
import uuid
from datetime import UTC, datetime
from pathlib import Path

from ..agent import events
from ..agent.model import Json

TRACES = logging.getLogger("jupyter_pikuri.trace")
TRACES.setLevel(logging.INFO)
TRACES.propagate = False  # A notebook that logs at INFO did not ask for these.


def _facts(event: events.Event) -> Json | None:
    match event:
        case events.TurnStarted():
            return {"model": event.model}
        case events.ReplyFinished():
            return {"model": event.model, **vars(event.usage)}
        case events.ToolRequested():
            return {"call_id": event.call_id, "tool": event.name}
        case events.ToolFinished(step=step):
            return {
                "call_id": step.id,
                "tool": step.name,
                "status": step.status,
                "seconds": step.seconds,
            }
        case events.Retrying() | events.Notice():
            return {"text": event.text}
        case events.AttemptRecord():
            return {**vars(event), "usage": vars(event.usage)}
        case events.TurnFinished(result=result):
            return {"status": result.status, "reason": result.reason, **vars(result.usage)}
    return None


class AgentLogger:
    """A listener that logs to `jupyter_pikuri.trace`, and to the file `path` if there is one."""

    def __init__(self, path: Path | str | None = None) -> None:
        self._file: logging.Handler | None = None
        self._trace_id = ""
        if path:
            path = Path(path).expanduser()
            path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_APPEND | os.O_WRONLY, 0o600))
            self._file = logging.FileHandler(path, encoding="utf-8", delay=True)

    def __call__(self, event: events.Event) -> None:
        if not (self._file or TRACES.handlers):
            return
        if isinstance(event, events.TurnStarted):
            self._trace_id = uuid.uuid4().hex
        inner = events.innermost(event)
        if (facts := _facts(inner)) is None:
            return
        line = {"time": datetime.now(UTC).isoformat(), "trace_id": self._trace_id}
        line |= {"event": type(inner).__name__, "agent_id": inner.agent_id}
        line |= {"parent_call_id": event.call_id} if isinstance(event, events.Nested) else {}
        record = TRACES.makeRecord(
            TRACES.name, logging.INFO, "", 0, json.dumps(line | facts), (), None
        )
        if TRACES.handlers:
            TRACES.handle(record)
        if self._file:
            self._file.handle(record)

    def close(self) -> None:
        if self._file:
            self._file.close()

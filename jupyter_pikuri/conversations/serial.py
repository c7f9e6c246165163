"""Events as JSON. The store keeps this form, so a change here needs a migration there."""

from __future__ import annotations

from dataclasses import is_dataclass
from typing import Any

from ..agent import events
from ..agent.model import Json, Usage
from ..agent.result import Step, TurnResult
from ..agent.tool import Proposal


def plain(value: Any) -> Any:
    if is_dataclass(value):
        return {name: plain(item) for name, item in vars(value).items() if name != "error"}
    return [plain(item) for item in value] if isinstance(value, list) else value


def event_to_json(event: events.Event) -> Json:
    return {"event": type(event).__name__, **plain(event)}


def result_from_json(data: Json) -> TurnResult:
    steps = [Step(**step) for step in data["steps"]]
    return TurnResult(**{**data, "steps": steps, "usage": Usage(**data["usage"])})


def event_from_json(data: Json) -> events.Event:
    fields = dict(data)
    kind: type[events.Event] = getattr(events, fields.pop("event"))
    for name, nested in (("usage", Usage), ("step", Step), ("proposal", Proposal)):
        if name in fields:
            fields[name] = nested(**fields[name])
    if "result" in fields:
        fields["result"] = result_from_json(fields["result"])
    return kind(**fields)

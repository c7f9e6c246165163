"""Events as JSON. The store keeps this form, so a change here needs a migration there."""

from __future__ import annotations

from dataclasses import is_dataclass
from typing import Any

from ..agent import events
from ..agent.model import Json, Usage
from ..agent.result import Step, TurnResult
from ..agent.tool import Proposal


def plain(value: Any) -> Any:
    if isinstance(value, events.Nested):
        return {**vars(value), "event": "Nested", "inner": event_to_json(value.event)}
    if isinstance(value, TurnResult):
        by_model = {model: vars(usage) for model, usage in value.usage_by_model.items()}
        fields = {name: plain(item) for name, item in vars(value).items() if name != "error"}
        return fields | {"usage_by_model": by_model}
    if is_dataclass(value):
        return {name: plain(item) for name, item in vars(value).items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def event_to_json(event: events.Event) -> Json:
    return {"event": type(event).__name__, **plain(event)}


def result_from_json(data: Json) -> TurnResult:
    steps = [Step(**step) for step in data["steps"]]
    by_model = {model: Usage(**usage) for model, usage in data.get("usage_by_model", {}).items()}
    parsed: Json = {"steps": steps, "usage": Usage(**data["usage"]), "usage_by_model": by_model}
    return TurnResult(**data | parsed)


def event_from_json(data: Json) -> events.Event:
    fields = dict(data)
    kind: type[events.Event] = getattr(events, fields.pop("event"))
    for name, nested in (("usage", Usage), ("step", Step), ("proposal", Proposal)):
        if name in fields:
            fields[name] = nested(**fields[name])
    if "inner" in fields:
        fields["event"] = event_from_json(fields.pop("inner"))
    if "result" in fields:
        fields["result"] = result_from_json(fields["result"])
    return kind(**fields)

"""What a kernel and the host say to each other: one JSON object a line."""

from __future__ import annotations

import json
from dataclasses import asdict

from ..agent.model import Delta, Json, ModelError, ModelInfo, Reply, Usage

Item = Delta | Reply | ModelInfo | Json


def line(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def encode(item: Item | ModelError) -> bytes:
    match item:
        case Delta():
            return line({"delta": [item.kind, item.text, item.fraction]})
        case Reply():
            return line({"reply": asdict(item)})
        case ModelInfo():
            return line({"info": asdict(item)})
        case ModelError():
            return line({"error": item.args})
    return line({"status": item})


def decode(data: bytes) -> Item:
    ((kind, body),) = json.loads(data).items()
    match kind:
        case "delta":
            return Delta(*body)
        case "reply":
            return Reply(**{**body, "usage": Usage(**body["usage"])})
        case "info":
            return ModelInfo(**body)
        case "error":
            raise ModelError(*body)
    return dict(body)

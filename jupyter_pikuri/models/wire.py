"""What a kernel and the host say to each other: one JSON object a line."""

from __future__ import annotations

import json
from dataclasses import asdict

import orjson

from ..agent.model import Delta, Json, ModelError, ModelInfo, Reply, Usage
from ..agent.text import encodable

Item = Delta | Reply | ModelInfo | Json


def _line(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def request_line(message: Json) -> bytes:
    """A request holds the whole conversation, which the standard library is slow to write."""
    try:
        return orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS)
    except TypeError:  # A lone surrogate, as in a variable of the environment that is not UTF-8.
        return encodable(json.dumps(message, ensure_ascii=False)).encode() + b"\n"


def encode(item: Item | ModelError) -> bytes:
    match item:
        case Delta():
            return _line({"delta": [item.kind, item.text, item.fraction]})
        case Reply():
            return _line({"reply": asdict(item)})
        case ModelInfo():
            return _line({"info": asdict(item)})
        case ModelError():
            return _line({"error": item.args})
    return _line({"status": item})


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

"""Measuring messages, and making them smaller without making them invalid."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ..agent.history import message_text
from ..agent.model import Json, Message
from ..agent.text import clip_bytes

# Prose has about four bytes to a token, and code and numbers fewer.
BYTES_PER_TOKEN = 3.3
_IMAGE_BYTES = 4_500
_MESSAGE_BYTES = 16


def bytes_in(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def size(message: Message) -> int:
    """In bytes of text, which an image is counted as."""
    content, total = message.get("content") or "", _MESSAGE_BYTES
    if isinstance(content, str):
        total += bytes_in(content)
    else:
        total += sum(bytes_in(p["text"]) if "text" in p else _IMAGE_BYTES for p in content)
    for call in message.get("tool_calls", ()):
        total += 3 * _MESSAGE_BYTES + bytes_in(call["function"]["arguments"])
    return total + len(message.get("reasoning_content") or "")


def _cut(value: object, room: int) -> object:
    return clip_bytes(value, room) if isinstance(value, str) else value


def _slim_call(call: Json, room: int) -> Json:
    if len(text := call["function"]["arguments"]) <= room:
        return call
    arguments = {name: _cut(value, room) for name, value in json.loads(text).items()}
    return {
        **call,
        "function": {**call["function"], "arguments": json.dumps(arguments, ensure_ascii=False)},
    }


def slimmed(message: Message, room: int) -> Message:
    """Without images or reasoning, and with results and arguments cut to `room` bytes each."""
    if message["role"] == "tool":
        text = message_text(message).replace("[image]", "[An image was here.]")
        return {**message, "content": _cut(text, room)}
    if message["role"] != "assistant":
        return message
    calls = [_slim_call(call, room) for call in message.get("tool_calls", ())]
    return {"role": "assistant", "content": message["content"]} | (
        {"tool_calls": calls} if calls else {}
    )


def as_script(messages: Iterable[Message]) -> str:
    """As text, so that a model can be asked about it without being given tools."""
    parts = []
    for message in messages:
        functions = [call["function"] for call in message.get("tool_calls", ())]
        calls = [f"{function['name']}({function['arguments']})" for function in functions]
        parts.append(
            "\n".join(filter(None, [f"[{message['role']}]", message_text(message), *calls]))
        )
    return "\n\n".join(parts)

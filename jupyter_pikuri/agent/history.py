"""The conversation, kept in a form that every provider accepts."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from .model import ORIGIN, Json, Message, Reply
from .text import encodable, one_line
from .tool import VALID_NAME


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Json
    fault: str | None = None
    """Why the call must not run."""


def new_call_id() -> str:
    return uuid.uuid4().hex[:9]  # Mistral's templates take exactly nine letters and digits.


def tagged(tag: str, text: str) -> str:
    """Wrap text so that nothing in it can close the tag."""
    safe = re.sub(rf"<(?=\s*/?\s*{tag}\b)", "&lt;", text, flags=re.I)
    return f"<{tag}>\n{safe}\n</{tag}>"


class History:
    """Messages are only appended, so each request extends the last and providers' caches hit."""

    def __init__(self, messages: Sequence[Message] = (), note: str = "") -> None:
        self.messages = list(messages)
        self.note = note
        """For the start of the next turn: how the last one was cut short."""
        self.stamp: Json = {}
        """Joins each new message. No provider is sent a key that starts with `pikuri_`."""
        self._used_ids = {call["id"] for m in self.messages for call in m.get("tool_calls", ())}

    def _append(self, message: Message) -> None:
        self.messages.append(message | self.stamp)

    def add_user(self, text: str) -> None:
        self._append({"role": "user", "content": encodable(text)})

    def add_reply(self, reply: Reply, model: str) -> list[Call]:
        """Store a reply, with any call that a provider would refuse on its way back repaired."""
        message = {**reply.message, "role": "assistant", ORIGIN: model}
        read = [self._read_call(raw, reply) for raw in message.pop("tool_calls", None) or ()]
        text = encodable(message.get("content") or "")
        if read:
            message |= {"content": text, "tool_calls": [stored for _, stored in read]}
        else:
            message["content"] = text if text.strip() else "(no answer)"
        self._append(message)
        return [call for call, _ in read]

    def _read_call(self, raw: Json, reply: Reply) -> tuple[Call, Json]:
        function = raw.get("function") or {}
        name, text = function.get("name") or "", function.get("arguments") or "{}"
        call_id, fault = raw.get("id"), None
        if not call_id:
            fault = "The call had no id. Make it again."
        if not call_id or call_id in self._used_ids:
            call_id = new_call_id()
        self._used_ids.add(call_id)
        try:
            arguments = json.loads(text, strict=False)
            json.dumps(arguments, allow_nan=False)
            if not isinstance(arguments, dict):
                raise ValueError("not an object")
        except (ValueError, RecursionError) as error:
            arguments = {}
            fault = f"The arguments must be one JSON object ({error}): {one_line(text, 300)}"
        if reply.finish != "stop":
            fault = (
                "The reply was cut off, so this call may be incomplete and was not run. "
                "Make it again, in smaller pieces."
            )
        valid_text = encodable(json.dumps(arguments, ensure_ascii=False))
        valid_name = name if VALID_NAME.fullmatch(name) else "invalid_name"
        function = {**function, "name": valid_name, "arguments": valid_text}
        stored = {**raw, "id": call_id, "type": "function", "function": function}
        return Call(call_id, name, json.loads(valid_text), fault), stored

    def add_result(self, call_id: str, text: str, images: Sequence[str] = ()) -> None:
        content: str | list[Json] = text
        if images:
            pictures = [{"type": "image_url", "image_url": {"url": url}} for url in images]
            content = [{"type": "text", "text": text}, *pictures]
        self._append({"role": "tool", "tool_call_id": call_id, "content": content})

    def open_calls(self) -> list[Call]:
        """The last reply's calls that have no result yet."""
        answered = set()
        for message in reversed(self.messages):
            if message["role"] != "tool":
                return [
                    Call(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"]))
                    for c in message.get("tool_calls", ())
                    if c["id"] not in answered
                ]
            answered.add(message["tool_call_id"])
        return []

    def withdraw_last_results(self) -> None:
        """The provider refused a request with these in it, and would refuse each later one."""
        for at in reversed(range(len(self.messages))):
            if (message := self.messages[at])["role"] == "assistant":
                return
            if message["role"] == "tool":
                start = one_line(message_text(message), 200)
                self.messages[at] = {**message, "content": f"{start} [The rest was refused.]"}

    def settle(self, partial_text: str = "") -> None:
        """Leave no call unanswered, and end on the assistant, as strict chat templates demand."""
        for call in self.open_calls():
            self.add_result(call.id, "The turn ended before this call had a result.")
        if self.messages and self.messages[-1]["role"] != "assistant":
            text = encodable(partial_text).strip() or "(no answer)"
            self._append({"role": "assistant", "content": text})


def message_text(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "[image]") for part in content)

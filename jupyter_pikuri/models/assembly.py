"""A reply put together from OpenAI-style chunks, whichever backend they come from."""

from __future__ import annotations

import json
from typing import Literal

from ..agent.history import new_call_id
from ..agent.model import Delta, Finish, Json, Message, ModelError, Usage
from .route import Emit

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refused"}
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_OPEN, _CLOSE = "<think>", "</think>"


class _InlineThinking:
    """Separates a leading <think> block. Later in a reply, the tag is just text."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._state: Literal["start", "thinking", "after", "text"] = "start"
        self._held = ""
        self.text: list[str] = []

    def feed(self, piece: str) -> None:
        text, self._held = self._held + piece, ""
        if self._state == "start":
            if text.lstrip().startswith(_OPEN):
                self._state, text = "thinking", text.lstrip().removeprefix(_OPEN)
            elif _OPEN.startswith(text.lstrip()):
                self._held = text
                return
            else:
                self._state = "text"
        if self._state == "thinking":
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self._state = "after"
            elif (start := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[start:]):
                thought, self._held = thought[:start], thought[start:]
            if thought:
                self._emit(Delta("reasoning", thought))
        if self._state == "after" and (text := text.lstrip()):
            self._state = "text"
        if self._state == "text":
            self._say(text)

    def finish(self) -> None:
        held, self._held = self._held, ""
        if self._state != "thinking":
            self._say(held)
        elif held:
            self._emit(Delta("reasoning", held))

    def _say(self, text: str) -> None:
        if text:
            self.text.append(text)
            self._emit(Delta("text", text))


def _starts_another(call: Json, piece: Json) -> bool:
    """Some servers send whole calls with no index, or all with the same one."""
    if not (call["function"]["name"] and (piece.get("function") or {}).get("name")):
        return False
    return bool(piece["id"] != call["id"]) if piece.get("id") else piece.get("index") is None


class Assembly:
    def __init__(self, model: str, emit: Emit) -> None:
        self._model = model
        self._emit = emit
        self._content = _InlineThinking(emit)
        self._reasoning: dict[str, list[str]] = {}
        self._calls: list[Json] = []
        self._by_index: dict[int | None, Json] = {}
        self._finish_reason: str | None = None
        self._usage: Json = {}

    def feed(self, chunk: Json) -> None:
        """Take a streamed chunk, or a whole response."""
        self._usage = chunk.get("usage") or self._usage
        for choice in (chunk.get("choices") or ())[:1]:
            delta = choice.get("delta") or choice.get("message") or {}
            for name in _REASONING_FIELDS:
                if (thought := delta.get(name)) and isinstance(thought, str):
                    self._reasoning.setdefault(name, []).append(thought)
                    self._emit(Delta("reasoning", thought))
                    break
            if text := delta.get("content") or delta.get("refusal"):
                self._content.feed(text)
            for call in delta.get("tool_calls") or ():
                self._feed_call(call)
            self._finish_reason = choice.get("finish_reason") or self._finish_reason

    def _feed_call(self, piece: Json) -> None:
        index, function = piece.get("index"), piece.get("function") or {}
        call = self._by_index.get(index)
        if call is None or _starts_another(call, piece):
            call = {"id": None, "type": "function", "function": {"name": "", "arguments": []}}
            self._by_index[index] = call
            self._calls.append(call)
        call["id"] = call["id"] or piece.get("id")
        call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call["function"]["arguments"].append(
            arguments if isinstance(arguments, str) else json.dumps(arguments)
        )
        for opaque in ("extra_content", "provider_specific_fields"):
            if piece.get(opaque):
                call[opaque] = piece[opaque]

    def finish(self) -> tuple[Message, Finish]:
        if not self._finish_reason:
            raise ModelError("dropped", f"The reply from {self._model} broke off.")
        self._content.finish()
        message: Message = {"role": "assistant", "content": "".join(self._content.text)}
        for call in self._calls:
            call["id"] = call["id"] or new_call_id()
            call["function"]["arguments"] = "".join(call["function"]["arguments"])
        if self._calls:
            # A server that reasons in a field of its own wants it back while its calls are open.
            reasoning = {name: "".join(parts) for name, parts in self._reasoning.items()}
            message |= {"tool_calls": self._calls, **reasoning}
        return message, _FINISHES.get(self._finish_reason, "stop")

    def usage(self, cost: float | None) -> Usage:
        cached = (self._usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        tokens = (self._usage.get("prompt_tokens"), self._usage.get("completion_tokens"), cached)
        tokens_in, tokens_out, tokens_cached = (int(number or 0) for number in tokens)
        return Usage(tokens_in, tokens_out, tokens_cached, cost, calls=1)

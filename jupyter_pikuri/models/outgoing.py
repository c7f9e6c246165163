"""The history as one provider should get it."""

from __future__ import annotations

from collections.abc import Iterator

from ..agent.model import ORIGIN, Json, Message

_NO_VISION = "[An image was shown to the user. This model is not sent images.]"
_SIGNED = "__thought__"
_MARKER = {"type": "ephemeral"}
_CACHING_HOSTS = ("bedrock", "vertex_ai", "openrouter", "azure_ai", "databricks")


def for_model(messages: list[Message], model: str, vision: bool) -> list[Message]:
    """Drop other models' opaque fields, and images that the model cannot see."""
    return [_for_model(message, model, vision) for message in messages]


def _for_model(message: Message, model: str, vision: bool) -> Message:
    origin = message.get(ORIGIN)
    message = {key: value for key, value in message.items() if not key.startswith("pikuri_")}
    if message["role"] == "assistant":
        if origin == model:
            return message
        plain: Message = {"role": "assistant", "content": message["content"]}
        if calls := message.get("tool_calls"):
            plain["tool_calls"] = [
                {"id": call["id"], "type": "function", "function": call["function"]}
                for call in calls
            ]
        return plain
    if isinstance(message["content"], list) and not vision:
        text = "\n".join(part.get("text", _NO_VISION) for part in message["content"])
        return {**message, "content": text}
    return message


def without_signed_ids(messages: list[Message]) -> list[Message]:
    """Gemini's signatures ride in call ids, which makes them too long for other providers."""

    def short(call_id: str) -> str:
        return call_id.partition(_SIGNED)[0]

    def shortened(message: Message) -> Message:
        if _SIGNED in message.get("tool_call_id", ""):
            return {**message, "tool_call_id": short(message["tool_call_id"])}
        if (calls := message.get("tool_calls")) and any(_SIGNED in c["id"] for c in calls):
            return {**message, "tool_calls": [{**c, "id": short(c["id"])} for c in calls]}
        return message

    return [shortened(message) for message in messages]


def images_after_results(messages: list[Message]) -> Iterator[Message]:
    """The OpenAI protocol allows images only from the user, so they follow the batch of results."""
    images: list[Json] = []
    for message, following in zip(messages, [*messages[1:], {"role": None}], strict=True):
        if message["role"] == "tool" and isinstance(parts := message["content"], list):
            images += [part for part in parts if part["type"] != "text"]
            message = {**message, "content": "\n".join(p["text"] for p in parts if "text" in p)}
        yield message
        if images and following["role"] != "tool":
            label = {"type": "text", "text": "Images from the tool results above:"}
            yield {"role": "user", "content": [label, *images]}
            images = []


def takes_cache_markers(provider: str, model: str) -> bool:
    return provider == "anthropic" or (provider in _CACHING_HOSTS and "claude" in model)


def with_cache_markers(messages: list[Message]) -> list[Message]:
    """Mark the system prompt, the end of the previous request and the end of this one.

    The middle one matters after a large batch of calls: Anthropic looks back only 20 blocks.
    """
    last = len(messages) - 1
    previous = max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=0) - 1
    marked = list(messages)
    for index in {0 if messages[0]["role"] == "system" else last, max(previous, 0), last}:
        message = messages[index]
        if message["role"] == "tool":
            marked[index] = {**message, "cache_control": _MARKER}
        elif isinstance(message["content"], str):
            block = {"type": "text", "text": message["content"], "cache_control": _MARKER}
            marked[index] = {**message, "content": [block]}
    return marked

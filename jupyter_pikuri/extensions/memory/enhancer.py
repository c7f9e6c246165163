"""Rewriting a follow-up so that a search can find what it is about."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...agent.history import message_text, tagged
from ...agent.model import Message, ModelError
from ...agent.text import clip, one_line

_REWRITE = """\
Rewrite the last message as one search query that can be understood without the conversation. \
Reply with the query alone.
{}
{}"""


class MessageEnhancer:
    def query(self, prompt: str, earlier: Sequence[Message], think: Callable[[str], str]) -> str:
        """For retrieval only. A first message, or one that cannot be rewritten, stays as it is."""
        said = [m for m in earlier if m["role"] in ("user", "assistant") and m.get("content")]
        if not said:
            return prompt
        script = "\n".join(f"{m['role']}: {message_text(m)[-600:]}" for m in said[-4:])
        asked = _REWRITE.format(
            tagged("conversation", script), tagged("message", clip(prompt, 40, 2000))
        )
        try:
            return f"{one_line(think(asked), 400)}\n{prompt}"
        except ModelError:
            return prompt

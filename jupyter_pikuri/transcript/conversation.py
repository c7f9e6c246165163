"""A conversation's finished turns, as the sidebar shows them."""

from __future__ import annotations

from collections.abc import Sequence

from ..agent import events
from ..agent.model import Json, Usage
from ..agent.text import count
from ..conversations.conversation import Turn
from .blocks import Note, Transcript
from .html import Renderer, block_html

SHOWN_TURNS = 40


def turn_html(turn: Turn) -> str:
    transcript = Transcript(turn.id)
    for event in turn.events:
        transcript(event)
    transcript.queued = [Note("unsent", text) for text in turn.facts.get("unsent", ())]
    if turn.result and turn.result.status in ("failed", "incomplete"):
        transcript.queued.append(Note("failure", turn.result.reason))
    if why := turn.facts.get("outdated"):
        transcript(events.Replayed("", "outdated", f"This answer is outdated: {why}."))
    if "compacted" in turn.facts:
        transcript.queued.append(Note("notice", turn.facts["compacted"]))
    if "undone" in turn.facts:
        transcript.queued.append(Note("notice", turn.facts["undone"]))
        transcript.footer.undoable_turn = None
    return block_html(Note("prompt", turn.prompt)) + "".join(Renderer(transcript).blocks().values())


class PastTurns:
    def __init__(self) -> None:
        self._made: dict[tuple[str, int], tuple[int, str]] = {}

    def blocks(self, turns: Sequence[Turn]) -> dict[int, str]:
        made = {}
        if (hidden := len(turns) - SHOWN_TURNS) > 0:
            note = Note("notice", f"%agent history shows {count(hidden, 'earlier turn')}.")
            made["", hidden] = self._made.get(("", hidden)) or (note.id, block_html(note))
        for turn in turns[-SHOWN_TURNS:]:
            key = (turn.id, hash(repr((len(turn.events), turn.facts | {"working": 0}))))
            made[key] = self._made.get(key) or (Note("prompt", "").id, turn_html(turn))
        self._made = made
        return dict(made.values())


def meter(turns: Sequence[Turn]) -> Json | None:
    """The conversation's cost, and how full the model's context is."""
    replies = [e for turn in turns for e in turn.events if isinstance(e, events.ReplyFinished)]
    if not replies:
        return None
    used = replies[-1].usage.input_tokens + replies[-1].usage.output_tokens
    cost = sum((turn.result.usage for turn in turns if turn.result), Usage()).cost_text
    return {"cost": cost, "used": used, "window": replies[-1].context_window}

"""Commands on what the agent remembers: its conversation, and facts."""

from __future__ import annotations

from contextlib import suppress

from ...agent.model import ModelError
from ...agent.result import TurnEnded
from ...agent.text import count, one_line
from ...agent.working import CONVERSATION_ID
from ...extensions.compaction import FORCE, Compaction
from ...extensions.memory.tools import FACT_NOTE
from ...settings import (
    SettingsError,
)
from ..failures import AgentError
from .base import Command, command


@command
def reset(c: Command) -> str:
    """Start the conversation anew, and withdraw lasting approvals."""
    ended = c.conversation.working.state.get(CONVERSATION_ID)
    c.conversation.reset()
    c.session.grants.clear()
    with suppress(AgentError, SettingsError):
        if (
            ended
            and c.may_call_model
            and (summarizer := c.session.resources.summarizer(c.settings, c.model()))
        ):
            summarizer.submit(c.session.resources.memories(c.folder).episodes, ended)
    return "The conversation starts anew. Your variables are untouched."


@command
def delete(c: Command) -> str:
    """Delete the conversation for good, with what earlier resets left in the store."""
    c.session.resources.memories(c.folder).episodes.forget(c.conversation.owner)
    c.conversation.delete()
    return "The conversation is deleted. Outputs in the notebook stay until you clear them."


@command
def compact(c: Command) -> str:
    """Summarise the older part of the conversation now."""
    conversation, done = c.conversation, ""
    if conversation.turns and not c.may_call_model:
        conversation.working.state[FORCE] = True
        return "The conversation will be compacted before the model is next asked."
    if conversation.turns:
        with c.agent(c.model()) as agent:
            try:
                done = next(e for e in agent.parts.extensions if isinstance(e, Compaction)).compact(
                    may_drop=False
                )
            except (TurnEnded, ModelError) as error:
                raise AgentError(c.session.mask(f"Nothing was compacted. {error}")) from None
            finally:
                c.session.note_spending("%agent compact", agent.spent)
            conversation.keep_working(agent.parts.secrets.mask_all)
    if done:
        conversation.mark(conversation.turns[-1], compacted=done)
    return done or "There is nothing to compact."


@command
def remember(c: Command) -> str:
    """Keep a fact for this project: `remember revenue: in cents`. The same key replaces it."""
    if not (text := c.session.mask(c.options.text)):
        raise AgentError("Say what to remember: %agent remember revenue: in cents")
    if not c.settings.memory:
        raise AgentError("The setting `memory` is off, so nothing would recall it.")
    memories = c.session.resources.memories(c.folder)
    facts = memories.facts_everywhere if c.options.everywhere else memories.facts
    key, _, value = text.partition(": ")
    old, new = facts.fact(key), facts.remember(key, value, c.options.shareable)
    return f"Remembered: {new}" + (f"\nIt replaces: {old.text}" if old and old.text != new else "")


@command
def memory(c: Command) -> str:
    """List the facts, and what else is remembered."""
    memories, working, lines = c.session.resources.memories(c.folder), c.conversation.working, []
    for facts, marks in ((memories.facts, []), (memories.facts_everywhere, ["everywhere"])):
        for fact in reversed(facts.entries()):
            told = ", ".join(filter(None, [*marks, fact.audience]))
            lines.append(f"- {fact.text}" + f" ({told})" * bool(told))
    conversations = count(memories.episodes.conversations(), "conversation")
    held = [*working.tasks, *working.notes]
    here = ["In this conversation:", *(f"- {each}" for each in held)] * bool(held)
    return "\n".join([*(lines or ["No facts."]), f"{conversations} can be searched.", *here])


@command
def forget(c: Command) -> str:
    """Delete a fact, by its key or its first words."""
    memories, words = (
        c.session.resources.memories(c.folder),
        " ".join(c.options.text.casefold().split()),
    )
    if bool(words) == c.options.conversations:
        raise AgentError("Give either a fact's key, as %agent memory lists it, or --conversations.")
    if not c.is_first_run():
        return "This cell has run before, so it deletes nothing. Use a new cell."
    if c.options.conversations:
        return f"Forgot {count(memories.episodes.forget(), 'turn')} of earlier conversations."
    near = [
        (facts, f) for facts in memories[:2] for f in facts.entries() if words in f.text.casefold()
    ]
    found = [(facts, f) for facts, f in near if words in (f.key, f.text.casefold())]
    # A fact that was given without a key is its own.
    found = found or [
        (facts, f)
        for facts, f in near
        if f.key == f.text.casefold() and f.key.startswith(f"{words} ")
    ]
    if len({fact.key for _, fact in found}) != 1:
        listed = "".join(f"\n- {one_line(fact.text, 100)}" for _, fact in near[:10])
        return "Nothing was deleted." + (
            f" Give the whole key of one of these:{listed}" * bool(near) or " No fact matches."
        )
    for facts, fact in found:
        facts.forget(fact.key)
    if c.conversation.working.notes.pop(FACT_NOTE + fact.key, None):
        c.conversation.keep_working(lambda working: working)
        c.conversation.tell(f"The user withdrew the fact on {one_line(words, 40)!r}. Disregard it.")
        return (
            f"Forgot: {fact.text}\nThis conversation has quoted it. %agent delete removes that too."
        )
    return f"Forgot: {fact.text}"

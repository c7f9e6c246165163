"""Commands on what the agent remembers: its conversation, and facts."""

from __future__ import annotations

from contextlib import suppress

from ...agent.model import ModelError
from ...agent.result import TurnEnded
from ...agent.text import count, one_line
from ...agent.working import CONVERSATION_ID
from ...extensions.compaction import FORCE, Compaction
from ...extensions.memory.stores import split_fact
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
    if not c.claim_cell():
        return "This cell has run before, so it deletes nothing. Use a new cell."
    had_turns = bool(c.conversation.turns)
    had_turns |= bool(c.session.resources.memories(c.folder).episodes.forget(c.conversation.owner))
    c.conversation.delete()
    if not had_turns:
        return f"The conversation {c.options.conversation} had no turns. %agent status lists them."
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
    key, value = split_fact(text)
    old, new = facts.fact(key), facts.remember(key, value, c.options.shareable)
    return f"Remembered: {new}" + (f"\nIt replaces: {old.text}" if old and old.text != new else "")


@command
def memory(c: Command) -> str:
    """List the facts, and what else is remembered."""
    memories, working, lines = c.session.resources.memories(c.folder), c.conversation.working, []
    for facts, marks in (
        (each, ["everywhere"] if each is memories.facts_everywhere else [])
        for each in memories.fact_stores
    ):
        for fact in reversed(facts.entries()):
            told = ", ".join(filter(None, [*marks, fact.audience]))
            lines.append(f"- {fact.text}" + (f" ({told})" if told else ""))
    conversations = count(memories.episodes.conversations(), "conversation")
    held = [*working.tasks, *working.notes]
    here = ["In this conversation:", *(f"- {each}" for each in held)] if held else []
    return "\n".join([*(lines or ["No facts."]), f"{conversations} can be searched.", *here])


@command
def forget(c: Command) -> str:
    """Delete a fact, by its key or its first words."""
    memories, words = c.session.resources.memories(c.folder), c.options.text.strip("\"' ")
    spent = "This cell has run before, so it deletes nothing more. Use a new cell."
    if bool(words) == c.options.conversations:
        raise AgentError("Give either a fact's key, as %agent memory lists it, or --conversations.")
    if c.options.conversations:
        return f"Forgot {count(memories.episodes.forget(), 'turn')}." if c.claim_cell() else spent
    stores = [memories.facts_everywhere] if c.options.everywhere else memories.fact_stores
    found = [(facts, fact) for facts in stores for fact in facts.named(words)]
    if not found:
        # A rerun would find another fact by the same first words, so these count only once.
        found = [(facts, fact) for facts in stores for fact in facts.starting(words)]
        if len(found) != 1:
            near = [fact.text for facts in stores for fact in facts.search(words)]
            hint = (
                f"Give the whole key of one of: {'; '.join(near)}" if near else "No fact matches."
            )
            return f"Nothing was deleted. {hint}"
        if not c.claim_cell():
            return spent
    lines = [f"Forgot: {fact.text}" for facts, fact in found if facts.forget(fact.key)]
    if c.conversation.working.notes.pop(FACT_NOTE + found[0][1].key, None):
        c.conversation.keep_working(lambda working: working)
        c.conversation.tell(f"The user withdrew the fact on {one_line(words, 40)!r}. Disregard it.")
        lines.append("This conversation has quoted it. %agent delete removes that too.")
    return "\n".join(lines)

"""Commands on what the agent remembers: its conversation, and facts."""

from __future__ import annotations

from contextlib import suppress

from ...agent.result import TurnEnded
from ...agent.text import count, one_line
from ...extensions.compaction import FORCE, Compaction
from ...extensions.memory.tools import CONVERSATION_ID, drop_recalled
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
        # Not in a rerun, which must call no model.
        if (
            ended
            and c.session.spending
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
    if conversation.turns and not c.session.spending:  # As in a rerun, which must call no model.
        conversation.working.state[FORCE] = True
        return "The conversation will be compacted before the model is next asked."
    if conversation.turns:
        with c.agent(c.model()) as agent:
            try:
                done = next(
                    e for e in agent.parts.extensions if isinstance(e, Compaction)
                ).compact()
            except TurnEnded as ended:
                raise AgentError(ended.reason) from None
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
    return f"Remembered: {facts.remember(key, value, c.options.shareable)}"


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
    """Delete a fact, by its key or by some of its words."""
    memories, words = c.session.resources.memories(c.folder), c.options.text
    if c.options.conversations and not words:
        return f"Forgot {count(memories.episodes.forget(), 'turn')} of earlier conversations."
    if not words or c.options.conversations:
        raise AgentError("Give either a fact's key, as %agent memory lists it, or --conversations.")
    found = [(facts, fact) for facts in memories[:2] for fact in facts.named(words)]
    found = [each for each in found if each[1].key == words.casefold()] or found
    if len({fact.key for _, fact in found}) > 1:
        listed = "; ".join(one_line(fact.text, 60) for _, fact in found[:5])
        raise AgentError(f"Several facts match, so none was deleted: {listed}. Give one's key.")
    for facts, fact in found:
        facts.forget(fact.key)
        drop_recalled(c.conversation.working, fact.key)
    return "\n".join(f"Forgot: {fact.text}" for _, fact in found) or "No fact matches."

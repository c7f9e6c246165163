"""Commands that only show something."""

from __future__ import annotations

import json

from ...agent.model import Usage
from ...agent.text import count, one_line, table
from ...extensions.compaction import Compaction
from ...extensions.exposure import describe_agents
from ...extensions.shortening import as_script
from .base import Command, command

_SHOWN_COSTS = 50


@command
def history(c: Command) -> str:
    """Show the conversation."""
    lines = []
    for turn, result in ((turn, turn.result) for turn in c.conversation.turns if turn.result):
        lines.append(f"You: {turn.prompt.strip()}")
        for step in result.steps:
            gist = one_line(", ".join(map(str, step.arguments.values())), 80)
            lines.append(f"  {step.name}({gist}): {step.status}")
        ending = "" if result.status == "done" else f" [{result.status}: {result.reason}]"
        lines.append(f"Agent: {(result.text + ending).strip()}\n")
    return "\n".join(lines).rstrip() or "The conversation is empty."


@command
def cost(c: Command) -> str:
    """Show this kernel's tokens and cost, by turn and by model."""
    summaries = c.session.resources.spent_on_summaries.items()
    spending = [*c.session.spending, *(("summaries", *each) for each in summaries)]
    totals: dict[str, Usage] = {}
    for _, model, usage in spending:
        totals[model] = totals.get(model, Usage()) + usage
    rows = spending[-_SHOWN_COSTS:]
    if earlier := spending[:-_SHOWN_COSTS]:
        rows.insert(0, ("earlier turns", "", sum((usage for *_, usage in earlier), Usage())))
    rows += [("all turns", *each) for each in totals.items() if len(totals) > 1]
    rows.append(("total", "", sum(totals.values(), Usage())))
    return table([(what, model, f"{count(u.calls, 'call')} · {u}") for what, model, u in rows])


@command
def tools(c: Command) -> str:
    """Show each agent's tools, what they can do, and which of them ask first."""
    with c.agent() as agent:
        return describe_agents(agent)


@command
def context(c: Command) -> str:
    """Show all that the next request would hold, for a prompt if you give one."""
    with c.agent() as agent:
        agent.history.add_user(agent.opening(c.options.text))
        request = agent.request()
        due = next(each for each in agent.parts.extensions if isinstance(each, Compaction)).is_due
    parts = [
        f"[tools]\n{json.dumps(request.tools, ensure_ascii=False)}",
        as_script(request.messages),
    ]
    return "\n\n".join(parts + (["[It will be compacted before it is sent.]"] if due else []))

"""What each agent can reach, and where that adds up to an unreviewed way out."""

from __future__ import annotations

from ..agent.approval import Approvals
from ..agent.core import Agent
from ..agent.text import one_line, table
from ..agent.tool import CAPABILITIES, ToolContext
from ..tools.shell import BEYOND_THE_WALLS, SHELL
from .sub_agents import SubAgents

_LEGEND = (
    "private: reads your data. untrusted: takes in text that anyone may have written. "
    "outbound: can send data out."
)


def describe_agents(agent: Agent) -> str:
    parts = [_describe("This agent", agent)]
    for extension in agent.parts.extensions if "agent" in agent.tools else ():
        if isinstance(extension, SubAgents):
            for name in extension.offered:
                with extension.helper(name, ToolContext.unseen()) as helper:
                    parts.append(_describe(f"The sub-agent {name}", helper))
    return "\n\n".join([*parts, _LEGEND])


def _describe(title: str, agent: Agent) -> str:
    policy = next(gate for gate in agent.parts.gates if isinstance(gate, Approvals))
    others = [gate for gate in agent.parts.gates if gate is not policy]
    rows = []
    for tool in agent.parts.tools.values():
        if all(gate.offers(tool) for gate in others):
            state = (
                "off" if not policy.offers(tool) else "asks" if policy.asks_for(tool) else "free"
            )
            can = [(each if each in tool.can else "") for each in CAPABILITIES]
            what = one_line(tool.schema["function"]["description"].partition(". ")[0], 60)
            rows.append([f"  {tool.name}", state, *can, what])
    lines = [f"{title}:", table(rows) or "  no tools"]
    held = {each for tool in agent.tools.values() for each in tool.can}
    ways_out = [
        tool.name
        for tool in agent.tools.values()
        # A shell that is allowed for good is still walled in: going beyond is allowed apart.
        for kinds in [BEYOND_THE_WALLS if tool.grant == SHELL else [tool.grant]]
        if "outbound" in tool.can and not all(policy.asks_for(tool, kind) for kind in kinds)
    ]
    if ways_out and held == set(CAPABILITIES):
        lines.append(
            "Warning: it holds all three unreviewed. Text planted in your data could have it send "
            f"that data out through {', '.join(ways_out)}. "
            "Check `approve` and `allow_tools` in %agent status. %agent reset withdraws approvals."
        )
    return "\n".join(lines)

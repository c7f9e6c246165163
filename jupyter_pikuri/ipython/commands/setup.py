"""Commands on settings, trust and servers."""

from __future__ import annotations

import re
from contextlib import suppress

from ... import __version__, trust
from ...agent.text import count, one_line, reveal_hidden, suggestion, table
from ...agent.thinker import Thinker
from ...extensions.mcp.config import FILE_NAME as MCP_FILE
from ...extensions.mcp.servers import Unusable
from ...extensions.rules import find_rules
from ...extensions.skill_files import find_skills
from ...settings import (
    FILE_NAME,
    project_file,
    read_file,
    read_text,
    remember_model,
    servers_in,
    user_file,
)
from ..failures import AgentError
from .base import Command, command


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_shown, value))
    return str(getattr(value, "name", value))


@command
def status(c: Command) -> str:
    """Show the settings in force, and where each comes from."""
    resolved = c.session.resolve(c.options)
    rows = [("jupyter_pikuri", __version__)]
    for name, value in vars(resolved.settings).items():
        if name in resolved.origins or name in ("model", "approve", "max_steps"):
            rows.append((name, f"{_shown(value)} ({resolved.origins.get(name, 'default')})"))
    if resolved.withheld:
        rows.append(("not trusted", f"{', '.join(resolved.withheld)} in {FILE_NAME}"))
    if resolved.servers_withheld:
        rows.append(("not trusted", MCP_FILE))
    for file in find_rules(c.folder):
        rows.append(
            ("rules", f"{file.path} ({file.problem or count(len(file.text), 'character')})")
        )
    skills = find_skills(c.folder)
    rows += [("skills", one_line(", ".join(skills.skills), 400))] if skills.skills else []
    rows += [("skills", problem) for problem in skills.problems]
    if c.session.grants:
        rows.append(("allowed", f"{', '.join(sorted(c.session.grants))} (until %agent reset)"))
    rows.append(("cells", "real" if c.frontend else "inline"))
    for name in c.session.conversation_names(c.frontend):
        turns = c.session.conversation(name, c.frontend).turns
        rows.append(("conversation", f"{name}, {count(len(turns), 'turn')}"))
    return table(rows)


@command
def model(c: Command) -> str:
    """Show the models found here. `model NAME` uses one in this kernel; add `save` to keep it."""
    from ...models.discovery import find_models

    words = re.fullmatch(r"""(?:"([^"]+)"|'([^']+)'|(\S+))?(\s+(?:--)?save)?""", c.options.text)
    if not words or words[3] == "save":
        raise AgentError("Write it as: %agent model NAME, or %agent model NAME save.")
    name, save = words[1] or words[2] or words[3], words[4]
    settings = c.settings
    if not name:
        found = find_models(settings.ollama_url, settings.llama_cpp_url)
        listing = table([(f"  {choice.model}", choice.note) for choice in found]) or "  none"
        return f"Model: {settings.model or 'not set'}\nFound here:\n{listing}"
    c.session.config.model = name
    if save and not c.is_scripted and c.claim_cell():
        remember_model(name, c.session.resolve(c.options).settings.api_base)
        return f"Model: {name}, saved in {user_file()}"
    return f"Model: {name}, for this kernel"


@command
def trust_(c: Command) -> str:
    """Trust the project's pikuri.toml and .mcp.json, as they read now."""
    if c.is_scripted:
        return "A cell cannot give trust under `pikuri run`. Pass --trust."
    found = [project_file(c.session.folder, name) for name in (FILE_NAME, MCP_FILE)]
    if any(found) and not c.claim_cell():
        return "This cell has run before, so it trusts nothing new. Use a new cell."
    parts = []
    if path := found[0]:
        values, text = read_file(path)
        trust.grant(path, text)
        rows = [(f"  {name}", _shown(value)) for name, value in values.items() if name != "mcp"]
        parts.append((path, rows + [(f"  mcp.{s.name}", s.summary) for s in values.get("mcp", ())]))
    if path := found[1]:
        servers = servers_in(path, text := read_text(path))
        trust.grant(path, text)
        parts.append((path, [(f"  {server.name}", server.summary) for server in servers]))
    if not parts:
        raise AgentError(f"There is no {FILE_NAME} or {MCP_FILE} in this folder or above it.")
    return reveal_hidden(
        "\n".join(f"Trusted {at} until it changes:\n{table(rows)}" for at, rows in parts)
    )


@command
def mcp(c: Command) -> str:
    """Show the MCP servers. `mcp NAME` starts one and checks it, also if it was rejected."""
    servers = c.session.resources.servers.reconcile(c.settings.mcp)
    resolved = c.session.resolve(c.options, c.frontend)
    untrusted = resolved.servers_withheld or "mcp" in resolved.withheld
    name = c.options.text
    if name and name not in servers and not untrusted:
        raise AgentError(f"There is no MCP server {name}. {suggestion(name, servers)}")
    if name in servers and not c.is_scripted and c.settings.replay != "replay":
        thinker = Thinker(c.model())
        try:
            with suppress(Unusable):
                servers[name].ready(thinker, lambda: None, reconsider=True)
        finally:
            c.session.note_spending("%agent mcp", {thinker.transport.name: thinker.usage})
    lines = [f"{name}: {s.state}{s.line and f' ({s.line})'}" for name, s in servers.items()]
    if untrusted:
        lines.append("The project's servers wait for %agent trust.")
    return "\n".join(lines) or f"No MCP server is set up. List some in {MCP_FILE}."

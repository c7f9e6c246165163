"""The commands of `%agent`. Each gives the text to print, and its docstring is its help."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from .. import __version__, trust
from ..agent.approval import Approvals
from ..agent.core import Agent
from ..agent.history import message_text
from ..agent.model import Model, Usage
from ..agent.text import count, one_line, reveal_hidden, suggestion, table
from ..agent.thinker import Thinker
from ..conversations.conversation import Conversation
from ..extensions.exposure import describe_agents
from ..extensions.mcp.config import FILE_NAME as MCP_FILE
from ..extensions.mcp.config import ServerConfig
from ..extensions.mcp.servers import Unusable
from ..extensions.rules import find_rules
from ..extensions.skill_files import find_skills
from ..factory import NotebookParts, build_agent, transport_for
from ..models.transport import Transport
from ..notebook.inline import as_one_cell
from ..notebook.protocol import NoAnswer, Place
from ..notebook.undo import undo
from ..replay.digests import text_digest
from ..settings import (
    FILE_NAME,
    Settings,
    project_file,
    read_file,
    read_text,
    remember_model,
    servers_in,
    user_file,
)
from ..tools.changes import undo_files
from .failures import AgentError
from .flags import FLAGS, Options
from .frontends import Frontend
from .kernel import current_request
from .locating import Located
from .picker import HOW_TO_CHOOSE
from .remote import RemoteNotebook
from .reruns import change_record, load_record
from .session import Session
from .sidebar import Sidebar
from .turns import NothingToDo, TurnRun


@dataclass(frozen=True)
class Command:
    session: Session
    sidebar: Sidebar
    options: Options

    @cached_property
    def frontend(self) -> Frontend | None:
        return self.session.frontend()

    @cached_property
    def settings(self) -> Settings:
        return self.session.resolve(self.options, self.frontend).settings

    @property
    def folder(self) -> Path:
        known = self.frontend and self.frontend.path.parent.is_dir()
        return self.frontend.path.parent if self.frontend and known else self.session.folder

    def model(self) -> Model:
        if not (self.session.transport or self.settings.model):
            raise AgentError(f"No model is set. {HOW_TO_CHOOSE}")
        return self.session.transport or transport_for(self.settings)

    @property
    def conversation(self) -> Conversation:
        return self.session.conversation(self.options.conversation, self.frontend)

    def notebook(self) -> RemoteNotebook | None:
        pump = self.session.channel.tap.pump
        return self.session.notebook(self.frontend, pump) if self.frontend else None

    def locate(self) -> Located | None:
        session, request = self.session, current_request(self.session.kernel)
        if not session.kernel:
            return None
        if self.frontend and not request.cell_id:  # From the sidebar.
            request = replace(request, cell_id="sidebar")
        named = session.resolve(self.options).settings.notebook
        return session.locator.locate(request, self.frontend, self.notebook(), named)

    def change_record(self, turn_id: str, **changes: object) -> str:
        """Gives a sentence on what went wrong, if anything did."""

        def change() -> None:
            if located := self.locate():
                change_record(located, turn_id, **changes)

        problem = self.session.quietly(change)
        return f" The record was not changed: {problem}" if problem else ""

    def is_first_run(self) -> bool:
        """Of the running cell, in this kernel or any that left a record."""
        cell_id, spent = current_request(self.session.kernel).cell_id, self.session.spent_cells
        if not (cell_id and self.frontend):
            return True
        first = cell_id not in spent
        spent.add(cell_id)
        if located := self.locate():
            record = load_record(located)
            if cell_id in record.spent_cells:
                return False
            record.spent_cells.append(cell_id)
            self.session.quietly(lambda: located.place.save(record))
        return first


COMMANDS: dict[str, Callable[[Command], str]] = {}
_SHOWN_COSTS = 50
TAKE_TEXT = {"model", "fix", "context", "mcp"}


def _command(function: Callable[[Command], str]) -> Callable[[Command], str]:
    COMMANDS[function.__name__.rstrip("_")] = function
    return function


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_shown, value))
    if isinstance(value, ServerConfig):
        return f"{value.name} ({value.summary})"
    return str(getattr(value, "name", value))


def _idle_agent(c: Command) -> Agent:
    """The agent that the next turn would have."""
    settings, conversation = c.settings, c.conversation
    approvals = Approvals(settings.approve, kernel_grants=c.session.grants)
    return build_agent(
        llm=Transport(settings.model or "unset"),
        config=c.session.agent_config(c.options, settings, c.folder),
        wm_store=copy.deepcopy(conversation.working),
        approvals=approvals,
        notebook=NotebookParts(
            c.session.shell,
            c.session.errors,
            conversation.told,
            document=c.notebook(),
            place=Place(current_request(c.session.kernel).cell_id),
        ),
        history=conversation.history,
        servers=c.session.servers,
    )


@_command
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
            (
                "rules",
                f"{file.path} {file.problem or count(len(file.text), 'character').join('()')}",
            )
        )
    skills = find_skills(c.folder)
    rows += [("skills", one_line(", ".join(skills.skills), 400))] * bool(skills.skills)
    rows += [("skills", problem) for problem in skills.problems]
    if c.session.grants:
        rows.append(("allowed", f"{', '.join(sorted(c.session.grants))} (until %agent reset)"))
    rows.append(("cells", "real" if c.frontend else "inline"))
    for name in c.session.conversation_names(c.frontend):
        turns = c.session.conversation(name, c.frontend).turns
        rows.append(("conversation", f"{name}, {count(len(turns), 'turn')}"))
    return table(rows)


@_command
def model(c: Command) -> str:
    """Show the models found here. `model NAME` uses one in this kernel; add `save` to keep it."""
    from ..models.discovery import find_models

    name, _, save = (
        c.options.text.rpartition(" ") if c.options.text.endswith(" save") else ("", "", "")
    )
    name = name.strip() or c.options.text
    settings = c.session.resolve(c.options).settings
    if not name:
        found = find_models(settings.ollama_url, settings.llama_cpp_url)
        listing = table([(f"  {choice.model}", choice.note) for choice in found]) or "  none"
        return f"Model: {settings.model or 'not set'}\nFound here:\n{listing}"
    c.session.config.model = name
    if save:
        remember_model(name, c.session.resolve(c.options).settings.api_base)
        return f"Model: {name}, saved in {user_file()}"
    return f"Model: {name}, for this kernel"


@_command
def reset(c: Command) -> str:
    """Start the conversation anew, and withdraw lasting approvals."""
    c.conversation.reset()
    c.session.grants.clear()
    return "The conversation starts anew. Your variables are untouched."


@_command
def delete(c: Command) -> str:
    """Delete the conversation for good, with what earlier resets left in the store."""
    c.conversation.delete()
    return "The conversation is deleted. Outputs in the notebook stay until you clear them."


@_command
def undo_(c: Command) -> str:
    """Take back the last turn's changes to cells and files. Variables are not rolled back."""
    if not c.is_first_run():
        return "This cell has run before, so it undoes nothing. To undo a turn, use a new cell."
    turn_id = c.options.text
    names = c.session.conversation_names(c.frontend) if turn_id else [c.options.conversation]
    conversations = [c.session.conversation(name, c.frontend) for name in names]
    turns = [(conversation, turn) for conversation in conversations for turn in conversation.turns]
    open_turns = [
        (conversation, turn)
        for conversation, turn in turns
        if turn.changes and "undone" not in turn.facts and turn_id in ("", turn.id)
    ]
    if not open_turns:
        return "There are no changes to cells or files to undo."
    conversation, turn = open_turns[-1]
    files = [change for change in turn.changes if change["kind"] == "file"]
    reports = []
    if cells := [change for change in turn.changes if change["kind"] != "file"]:
        try:
            if not (notebook := c.notebook()):
                raise NoAnswer("Undo needs the notebook open in JupyterLab.")
            reports.append(undo(notebook, cells))
        except NoAnswer as error:
            raise AgentError(f"{error} Try again.") from None
    reports += [undo_files(files)] if files else []
    report = " ".join([*reports, "Variables are not rolled back."])
    if turn.result and any(step.name == "bash" for step in turn.result.steps):
        report += " Nor is what shell commands did."
    if turn.facts.get("undo_lost"):
        report += " A change to a cell or file that holds a key was not stored, so it stays."
    report += c.change_record(turn.id)
    conversation.mark(turn, undone=report)
    conversation.tell(f"The user undid your turn {one_line(turn.prompt, 60)!r}. {report}")
    return report


@_command
def fix(c: Command) -> str:
    """Have the agent fix the latest error. Words after it go to the model."""
    error = c.session.errors.error
    c.options.error = text_digest(error.traceback.rpartition("\n")[2]) if error else ""
    c.conversation.told.error = None
    try:
        TurnRun(c.session, c.sidebar, c.options.fix_prompt, c.options).run_as_cell()
    except NothingToDo as nothing:
        return str(nothing)
    if c.session.errors.error is error and not c.frontend:  # An inline fix reruns no cell.
        c.session.errors.error = None
    return ""


@_command
def keep(c: Command) -> str:
    """Turn the last turn's inline cells into a real cell below."""
    conversation = c.conversation
    if not (cells := conversation.inline_cells):
        return "There are no inline cells to keep."
    c.session.shell.set_next_input(as_one_cell(cells))
    conversation.inline_cells = []
    # nbclient and its kin add no cell, so there the record must go on running the inline ones.
    added = c.session.kernel and current_request(c.session.kernel).can_prompt
    problem = c.change_record(conversation.inline_turn, kept=True) if added else ""
    return f"Kept {count(len(cells), 'inline cell')} in a new cell.{problem}"


@_command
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


@_command
def cost(c: Command) -> str:
    """Show this kernel's tokens and cost, by turn and by model."""

    def row(label: str, model: str, usage: Usage) -> tuple[str, str, str]:
        return label, model, f"{count(usage.calls, 'call')} · {usage}"

    spending, totals = c.session.spending, dict[str, Usage]()
    for _, model, usage in spending:
        totals[model] = totals.get(model, Usage()) + usage
    rows = [
        row(
            f"({len(spending) - _SHOWN_COSTS:,} earlier)",
            "",
            sum((e[2] for e in spending[:-_SHOWN_COSTS]), Usage()),
        )
    ] * (len(spending) > _SHOWN_COSTS)
    rows += [row(*each) for each in spending[-_SHOWN_COSTS:]]
    rows += [row("all turns", model, usage) for model, usage in totals.items() if len(totals) > 1]
    return table([*rows, row("total", "", sum(totals.values(), Usage()))])


@_command
def tools(c: Command) -> str:
    """Show each agent's tools, what they can do, and which of them ask first."""
    with _idle_agent(c) as agent:
        return describe_agents(agent)


@_command
def context(c: Command) -> str:
    """Show all that the next request would hold, for a prompt if you give one."""
    with _idle_agent(c) as agent:
        request, opening = agent.request(), agent.opening(c.options.text)
    parts = [f"[tools]\n{json.dumps(request.tools, ensure_ascii=False)}"]
    for message in [*request.messages, {"role": "user", "content": opening}]:
        functions = [call["function"] for call in message.get("tool_calls", ())]
        calls = [f"{function['name']}({function['arguments']})" for function in functions]
        parts.append(
            "\n".join(filter(None, [f"[{message['role']}]", message_text(message), *calls]))
        )
    return "\n\n".join(parts)


@_command
def trust_(c: Command) -> str:
    """Trust the project's pikuri.toml and .mcp.json, as they read now."""
    parts = []
    if path := project_file(c.session.folder):
        values, text = read_file(path)
        trust.grant(path, text)
        parts.append((path, [(f"  {name}", _shown(value)) for name, value in values.items()]))
    if path := project_file(c.session.folder, MCP_FILE):
        servers = servers_in(path, text := read_text(path))
        trust.grant(path, text)
        parts.append((path, [(f"  {server.name}", server.summary) for server in servers]))
    if not parts:
        raise AgentError(f"There is no {FILE_NAME} or {MCP_FILE} in this folder or above it.")
    return reveal_hidden(
        "\n".join(f"Trusted {at} until it changes:\n{table(rows)}" for at, rows in parts)
    )


@_command
def mcp(c: Command) -> str:
    """Show the MCP servers. `mcp NAME` starts one and checks it, also if it was rejected."""
    servers = c.session.servers.matching(c.settings.mcp)
    if name := c.options.text:
        if name not in servers:
            raise AgentError(f"There is no MCP server {name}. {suggestion(name, servers)}")
        thinker = Thinker(c.model())
        try:
            with suppress(Unusable):
                servers[name].ready(thinker, lambda: None, reconsider=True)
        finally:
            c.session.note_spending("%agent mcp", {thinker.transport.name: thinker.usage})
    lines = [f"{name}: {s.state}{s.line and f' ({s.line})'}" for name, s in servers.items()]
    if c.session.resolve(c.options, c.frontend).servers_withheld:
        lines.append(f"The project's {MCP_FILE} waits for %agent trust.")
    return "\n".join(lines) or f"No MCP server is set up. List some in {MCP_FILE}."


@_command
def help_(c: Command) -> str:
    """Show this help."""
    flags = table([(f"  {flag} {value}", text) for flag, (value, text) in FLAGS.items()])
    commands = table([(f"  {name}", f.__doc__ or "") for name, f in COMMANDS.items()])
    return (
        f"%%agent [FLAGS]\nYour prompt. @name attaches a variable or a file.\n\n{flags}\n\n"
        f"%agent COMMAND [FLAGS]\n\n{commands}"
    )

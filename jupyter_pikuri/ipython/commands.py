"""The commands of `%agent`. Each gives the text to print, and its docstring is its help."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from .. import __version__, trust
from ..agent.approval import Approvals
from ..agent.core import Agent
from ..agent.history import message_text
from ..agent.model import Usage
from ..agent.text import count, one_line, table
from ..conversations.conversation import Conversation
from ..extensions.exposure import describe_agents
from ..factory import NotebookParts, build_agent
from ..models.transport import Transport
from ..notebook.inline import as_one_cell
from ..notebook.protocol import NoAnswer, Place
from ..notebook.undo import undo
from ..replay.digests import text_digest
from ..settings import FILE_NAME, project_file, read_file, remember_model, user_file
from ..tools.changes import undo_files
from .failures import AgentError
from .flags import FLAGS, Options
from .frontends import Frontend
from .kernel import current_request
from .locating import Located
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
TAKE_TEXT = {"model", "fix", "context"}


def _command(function: Callable[[Command], str]) -> Callable[[Command], str]:
    COMMANDS[function.__name__.rstrip("_")] = function
    return function


def _idle_agent(c: Command) -> Agent:
    """The agent that the next turn would have."""
    settings, conversation = c.session.resolve(c.options).settings, c.conversation
    approvals = Approvals(settings.approve, kernel_grants=c.session.grants)
    return build_agent(
        llm=Transport(settings.model or "unset"),
        config=c.session.agent_config(c.options, settings, c.frontend.path if c.frontend else None),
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
    )


@_command
def status(c: Command) -> str:
    """Show the settings in force, and where each comes from."""
    resolved = c.session.resolve(c.options)
    rows = [("jupyter_pikuri", __version__)]
    for name, value in vars(resolved.settings).items():
        if name in resolved.origins or name in ("model", "approve", "max_steps"):
            listed = isinstance(value, tuple)
            value = ", ".join(getattr(each, "name", each) for each in value) if listed else value
            rows.append((name, f"{value} ({resolved.origins.get(name, 'default')})"))
    if resolved.withheld:
        rows.append(("not trusted", f"{', '.join(resolved.withheld)} in {FILE_NAME}"))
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
    """Show this kernel's tokens and cost, by model."""
    totals: dict[str, Usage] = {}
    for name, result in c.session.spending:
        totals[name] = totals.get(name, Usage()) + result.usage
    totals["total"] = sum(totals.values(), Usage())
    return table([(n, f"{count(u.calls, 'call')} · {u}") for n, u in totals.items()])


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
    """Let the project's pikuri.toml, as it reads now, set endpoints and looser limits."""
    if not (path := project_file(c.session.folder)):
        raise AgentError(f"There is no {FILE_NAME} in this folder or above it.")
    values, text = read_file(path)
    trust.grant(path, text)
    listing = table([(f"  {name}", str(value)) for name, value in values.items()])
    return f"Trusted {path} until it changes:\n{listing}"


@_command
def help_(c: Command) -> str:
    """Show this help."""
    flags = table([(f"  {flag} {value}", text) for flag, (value, text) in FLAGS.items()])
    commands = table([(f"  {name}", f.__doc__ or "") for name, f in COMMANDS.items()])
    return (
        f"%%agent [FLAGS]\nYour prompt. @name attaches a variable or a file.\n\n{flags}\n\n"
        f"%agent COMMAND [FLAGS]\n\n{commands}"
    )

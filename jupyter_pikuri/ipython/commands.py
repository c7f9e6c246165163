"""The commands of `%agent`. Each gives the text to print, and its docstring is its help."""

from __future__ import annotations

import json
from collections.abc import Callable

from .. import __version__, trust
from ..agent.approval import Approvals
from ..agent.core import Agent
from ..agent.history import message_text
from ..agent.model import Usage
from ..agent.text import count, one_line
from ..factory import build_agent
from ..models.transport import Transport
from ..settings import FILE_NAME, project_file, read_file, remember, user_file
from .failures import AgentError
from .flags import FLAGS, Options
from .session import Session

Command = Callable[[Session, Options], str]
COMMANDS: dict[str, Command] = {}
TAKE_TEXT = {"model", "fix", "context"}


def _command(function: Command) -> Command:
    COMMANDS[function.__name__.rstrip("_")] = function
    return function


def _table(rows: list[tuple[str, str]]) -> str:
    width = max((len(label) for label, _ in rows), default=0)
    return "\n".join(f"{label:{width}}  {text}".rstrip() for label, text in rows)


def _idle_agent(session: Session, options: Options) -> tuple[Agent, Approvals]:
    """The agent that the next turn would have."""
    settings, conversation = session.resolve(options).settings, session.conversations[options.name]
    approvals = Approvals(settings.approve, kernel_grants=session.grants)
    agent = build_agent(
        llm=Transport(settings.model or "unset"),
        settings=settings,
        approvals=approvals,
        notebook=session.parts(conversation, []),
        history=conversation.history,
    )
    return agent, approvals


@_command
def status(session: Session, options: Options) -> str:
    """Show the settings in force, and where each comes from."""
    resolved = session.resolve(options)
    rows = [("jupyter_pikuri", __version__)]
    for name, value in vars(resolved.settings).items():
        if name in resolved.origins or name in ("model", "approve", "max_steps"):
            rows.append((name, f"{value} ({resolved.origins.get(name, 'default')})"))
    if resolved.withheld:
        rows.append(("not trusted", f"{', '.join(resolved.withheld)} in {FILE_NAME}"))
    if session.grants:
        rows.append(("allowed", f"{', '.join(sorted(session.grants))} (until %agent reset)"))
    for name, conversation in session.conversations.items():
        rows.append(("conversation", f"{name}, {count(len(conversation.turns), 'turn')}"))
    return _table(rows)


@_command
def model(session: Session, options: Options) -> str:
    """Show the models found here. `model NAME` uses one in this kernel; add `save` to keep it."""
    from ..models.discovery import find_models

    name, _, save = options.text.rpartition(" ") if options.text.endswith(" save") else ("", "", "")
    name = name.strip() or options.text
    settings = session.resolve(options).settings
    if not name:
        found = find_models(settings.ollama_url, settings.llama_cpp_url)
        listing = _table([(f"  {choice.model}", choice.note) for choice in found]) or "  none"
        return f"Model: {settings.model or 'not set'}\nFound here:\n{listing}"
    session.config.model = name
    if save:
        remember(model=name, api_base=session.resolve(options).settings.api_base)
        return f"Model: {name}, saved in {user_file()}"
    return f"Model: {name}, for this kernel"


@_command
def reset(session: Session, options: Options) -> str:
    """Start the conversation anew, and withdraw lasting approvals."""
    session.conversations.pop(options.name, None)
    session.grants.clear()
    return "The conversation starts anew. Your variables are untouched."


@_command
def fix(session: Session, options: Options) -> str:
    """Have the agent fix the latest error. Words after it go to the model."""
    if not session.errors.error:
        return "There is no error to fix."
    session.conversations[options.name].told.error = None
    session.run_turn(f"Fix the latest error. {options.text}".rstrip(), options)
    return ""


@_command
def keep(session: Session, options: Options) -> str:
    """Turn the last turn's inline cells into a real cell below."""
    conversation = session.conversations[options.name]
    cells = [cell for cell in conversation.inline_cells if not cell.failed]
    if not cells:
        return "There are no inline cells to keep."
    session.shell.set_next_input("\n\n".join(cell.as_code(alone=len(cells) == 1) for cell in cells))
    conversation.inline_cells = []
    return f"Kept {count(len(cells), 'inline cell')} in a new cell."


@_command
def history(session: Session, options: Options) -> str:
    """Show the conversation."""
    lines = []
    for prompt, result in session.conversations[options.name].turns:
        lines.append(f"You: {prompt.strip()}")
        for step in result.steps:
            gist = one_line(", ".join(map(str, step.arguments.values())), 80)
            lines.append(f"  {step.name}({gist}): {step.status}")
        ending = "" if result.status == "done" else f" [{result.status}: {result.reason}]"
        lines.append(f"Agent: {(result.text + ending).strip()}\n")
    return "\n".join(lines).rstrip() or "The conversation is empty."


@_command
def cost(session: Session, options: Options) -> str:
    """Show this kernel's tokens and cost, by model."""
    totals: dict[str, Usage] = {}
    for name, result in session.spending:
        totals[name] = totals.get(name, Usage()) + result.usage
    totals["total"] = sum(totals.values(), Usage())
    return _table([(n, f"{count(u.calls, 'call')} · {u}") for n, u in totals.items()])


@_command
def tools(session: Session, options: Options) -> str:
    """Show the tools, and which of them ask first."""
    agent, approvals = _idle_agent(session, options)
    rows = []
    with agent:
        for name, tool in agent.parts.tools.items():
            asks = "asks" if approvals.asks_for(tool) else "free"
            what = one_line(tool.schema["function"]["description"].partition(". ")[0], 80)
            rows.append((name, f"{asks if approvals.offers(tool) else 'off '}  {what}"))
    return _table(rows)


@_command
def context(session: Session, options: Options) -> str:
    """Show all that the next request would hold, for a prompt if you give one."""
    agent, _ = _idle_agent(session, options)
    with agent:
        request, opening = agent.request(), agent.opening(options.text)
    parts = [f"[tools]\n{json.dumps(request.tools, ensure_ascii=False)}"]
    for message in [*request.messages, {"role": "user", "content": opening}]:
        functions = [call["function"] for call in message.get("tool_calls", ())]
        calls = [f"{function['name']}({function['arguments']})" for function in functions]
        parts.append(
            "\n".join(filter(None, [f"[{message['role']}]", message_text(message), *calls]))
        )
    return "\n\n".join(parts)


@_command
def trust_(session: Session, options: Options) -> str:
    """Let the project's pikuri.toml, as it reads now, set endpoints and looser limits."""
    if not (path := project_file(session.folder)):
        raise AgentError(f"There is no {FILE_NAME} in this folder or above it.")
    values, text = read_file(path)
    trust.grant(path, text)
    listing = _table([(f"  {name}", str(value)) for name, value in values.items()])
    return f"Trusted {path} until it changes:\n{listing}"


@_command
def help_(session: Session, options: Options) -> str:
    """Show this help."""
    flags = _table([(f"  {flag} {value}", text) for flag, (value, text) in FLAGS.items()])
    commands = _table([(f"  {name}", f.__doc__ or "") for name, f in COMMANDS.items()])
    return (
        f"%%agent [FLAGS]\nYour prompt. @name attaches a variable or a file.\n\n{flags}\n\n"
        f"%agent COMMAND [FLAGS]\n\n{commands}"
    )

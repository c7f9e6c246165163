"""The one place where an agent's parts are wired together."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .agent.approval import Approvals
from .agent.configurator import Configurator
from .agent.controls import Budget, Cancellable, Interloper, StepLimit
from .agent.core import Agent
from .agent.events import ToolFinished
from .agent.history import History
from .agent.manifests import Persona
from .agent.model import Model
from .agent.typed_answers import ask_by_typing
from .agent.working import WorkingMemory
from .config import AgentConfig
from .extensions.agent_types import Typed, allows, sees_notebook, sees_project
from .extensions.checklist import Checklist
from .extensions.flow_selector import FlowSelector
from .extensions.mcp.servers import McpServers
from .extensions.mcp.tools import McpTools
from .extensions.plugins import Plugin
from .extensions.rules import Rules, find_rules
from .extensions.skill_files import FoundSkills, find_skills
from .extensions.skills import Skills
from .extensions.sub_agents import FILE_MINER, RESEARCHER, SubAgents
from .models.route import provider_of
from .models.transport import Transport
from .notebook.cell_tools import CellTools
from .notebook.context import NotebookContext, Told
from .notebook.inline import InlineCell
from .notebook.prompt import CELLS_PROMPT, READ_ONLY_PROMPT, SYSTEM_PROMPT
from .notebook.protocol import Notebook, Place
from .notebook.tools import KernelTools
from .notebook.tracebacks import LatestError
from .notebook.variables import defined, notebook_tools, secret_values
from .replay.inputs import Verdict
from .replay.record import RecordedTurn
from .replay.replayer import Replayer
from .settings import COST_CHECKPOINT, Settings
from .tools.files import FileTools
from .tools.searching import SearchTools
from .tools.shell import Shell
from .tools.web import WebTools
from .tools.workspace import Workspace

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@dataclass(frozen=True)
class NotebookParts:
    shell: InteractiveShell
    errors: LatestError
    told: Told
    on_inline_cell: Callable[[InlineCell], object] = lambda cell: None
    document: Notebook | None = None
    """The frontend's notebook, if it lets the agent at its cells."""
    place: Place = field(default_factory=Place)
    path: Path | None = None

    @classmethod
    def of_this_shell(cls) -> NotebookParts | None:
        from IPython.core.getipython import get_ipython

        shell = get_ipython()
        return cls(shell, LatestError(shell), Told()) if shell else None


def _add_notebook(c: Configurator, parts: NotebookParts, instruct: bool) -> None:
    context = NotebookContext(parts.shell, parts.errors, parts.told, parts.document, parts.place)
    kernel = KernelTools(parts.shell, context, None if parts.document else parts.on_inline_cell)
    c.add_extension(context)
    c.add_extension(kernel)
    c.append_system_prompt(SYSTEM_PROMPT * instruct)
    if parts.document:
        c.add_extension(CellTools(parts.document, parts.place, context, kernel))
        c.append_system_prompt(CELLS_PROMPT)


def transport_for(settings: Settings, model: str | None = None) -> Transport:
    """For the settings' model, or another. Only one of the same provider gets the endpoint."""
    if model in (None, settings.model):
        window, vision = settings.context_window, settings.vision
        return Transport(
            settings.model or "", api_base=settings.api_base, context_window=window, vision=vision
        )
    same = provider_of(model or "") == provider_of(settings.model or "")
    return Transport(model or "", api_base=settings.api_base if same else None)


def build_agent(
    *,
    llm: Model,
    config: AgentConfig | None = None,
    wm_store: WorkingMemory | None = None,
    flow_selector: FlowSelector | None = None,
    approvals: Approvals | None = None,
    notebook: NotebookParts | None = None,
    history: History | None = None,
    cancellable: Cancellable | None = None,
    interloper: Interloper | None = None,
    servers: McpServers | None = None,
    configure: Callable[[Configurator], object] | None = None,
) -> Agent:
    """The agent of `%%agent`. Outside IPython it has no variables or cells."""
    config = config or AgentConfig()
    settings, kind = config.limits, config.kind
    policy = approvals or Approvals(settings.approve, ask_by_typing)
    notebook = notebook or NotebookParts.of_this_shell()
    working = wm_store or WorkingMemory()
    more = list(map(Path, settings.workspace))
    folder = Path(config.folder)
    skills = find_skills(folder) if allows(kind, "skill") else FoundSkills()
    workspace = Workspace(folder, more, skills.folders, notebook.path if notebook else None)
    policy.allowed_tools = settings.allow_tools

    def wire(c: Configurator) -> None:
        c.add_extension(policy)
        personas = [RESEARCHER, FILE_MINER, *settings.personas]
        if notebook and sees_notebook(kind):
            _add_notebook(c, notebook, instruct=not kind.prompt)
        elif notebook:
            c.add_secrets(lambda: secret_values(notebook.shell.user_ns))
        c.add_extension(FileTools(workspace, working))
        c.add_extension(SearchTools(workspace))
        c.add_extension(Shell(workspace))
        c.add_extension(WebTools(settings.search, settings.web_allow))
        if notebook:
            c.add_tools(notebook_tools(notebook.shell))
            personas += defined(notebook.shell, Persona)
        if allows(kind, "agent"):
            c.add_extension(SubAgents(personas, partial(transport_for, settings)))
        c.add_extension(Checklist(working))
        if allows(kind, "mcp_connect"):
            c.add_extension(McpTools(settings.mcp, servers, working, llm))
        c.add_extension(Typed(kind))
        c.add_extension(Skills(skills, working, flow_selector or FlowSelector(), llm))
        c.add_extension(Rules(find_rules(folder, sees_project(kind)), working))
        for name in dict.fromkeys(settings.plugins):
            c.add_extension(Plugin(name))
        c.append_system_prompt(config.introduction)
        if settings.approve == "read-only" and sees_project(kind):
            c.append_system_prompt(READ_ONLY_PROMPT)
        if configure:
            configure(c)

    may_exceed = None if settings.max_cost else policy.may_spend_more
    return Agent(
        llm,
        id=kind.id_prefix
        + (config.agent_id or (uuid.uuid4().hex[:8] if kind.id_prefix else "agent")),
        step_limit=StepLimit(settings.max_steps),
        budget=Budget(settings.max_cost or COST_CHECKPOINT, settings.timeout, may_exceed),
        history=history,
        cancellable=cancellable,
        interloper=interloper,
        configure=wire,
    )


def build_replay(
    turn: RecordedTurn,
    verdict: Verdict,
    *,
    notebook: NotebookParts,
    stored: Sequence[ToolFinished],
    may_run: bool,
    give_up: bool,
    history: History,
    cancellable: Cancellable,
    configure: Callable[[Configurator], object],
) -> Agent:
    """An agent that has the record for its model and its tools."""
    context = NotebookContext(notebook.shell, notebook.errors, notebook.told, None, notebook.place)
    if any(call.is_inline_cell for call in turn.calls):
        context.changed_variables("")  # So that a cell's result lists only what it changed.
    kernel = KernelTools(notebook.shell, context, notebook.on_inline_cell)
    replayer = Replayer(turn, verdict, kernel, stored, may_run, give_up, notebook.place.cell_id)

    def wire(c: Configurator) -> None:
        c.add_extension(replayer)
        configure(c)

    steps = StepLimit(sum(1 for _ in turn.calls) + 1)
    return Agent(
        replayer, step_limit=steps, history=history, cancellable=cancellable, configure=wire
    )

"""The one place where an agent's parts are wired together."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .agent.approval import Approvals
from .agent.configurator import Configurator
from .agent.controls import Budget, Cancellable, Interloper, StepLimit
from .agent.core import Agent
from .agent.events import ToolFinished
from .agent.history import History
from .agent.manifests import Persona
from .agent.model import Model
from .agent.typed_answers import ask_by_typing
from .agent.working import KeptWithTheTurn, WorkingMemory
from .config import AgentConfig
from .conversations.conversation import Conversation, Turn
from .conversations.keeper import TurnKeeper
from .conversations.store import Address, MessageStore
from .extensions.agent_types import Typed, allows, sees_notebook, sees_project
from .extensions.checklist import Checklist
from .extensions.compaction import Compaction
from .extensions.flow_selector import FlowSelector
from .extensions.guard import NOOP_GUARD, Guarding, SecurityGuard
from .extensions.mcp.servers import McpServers
from .extensions.mcp.tools import McpTools
from .extensions.memory.enhancer import MessageEnhancer
from .extensions.memory.stores import EpisodicMemory, SemanticMemory
from .extensions.memory.summarizer import ConversationSummarizer
from .extensions.memory.tools import Memory, Rememberer
from .extensions.plugins import Plugin
from .extensions.privacy import SchemaOnly
from .extensions.registry import ToolRegistry
from .extensions.rules import Rules, find_rules
from .extensions.scripts.orchestrator import ToolOrchestrator
from .extensions.skill_files import FoundSkills, find_skills
from .extensions.skills import Skills
from .extensions.sub_agents import FILE_MINER, RESEARCHER, SubAgents
from .extensions.tracing import AgentLogger
from .models.embedder import Embedder, can_embed
from .models.route import provider_of
from .models.transport import Transport
from .notebook.cell_tools import CellTools
from .notebook.context import NotebookContext, Told
from .notebook.inline import InlineCell
from .notebook.prompt import CELLS_PROMPT, READ_ONLY_PROMPT, SYSTEM_PROMPT
from .notebook.protocol import Notebook, Place
from .notebook.summaries import summarize
from .notebook.tools import KernelTools
from .notebook.tracebacks import LatestError
from .notebook.variables import defined, notebook_tools, secret_values, user_variables
from .replay.inputs import Verdict
from .replay.record import RecordedTurn
from .replay.replayer import Replayer
from .sandbox.pool import SandboxPool
from .settings import COST_CHECKPOINT, Settings
from .tools.files import FileTools
from .tools.searching import SearchTools
from .tools.shell import Shell
from .tools.web import WebTools
from .tools.workspace import Workspace

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

T = TypeVar("T")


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
    turn_key: str = ""
    """The same for a turn and for one that replaces it."""

    @classmethod
    def of_this_shell(cls) -> NotebookParts | None:
        from IPython.core.getipython import get_ipython

        shell = get_ipython()
        return cls(shell, LatestError(shell), Told()) if shell else None


def transport_for(settings: Settings, model: str | None = None) -> Transport:
    """For the settings' model, or another. Only one of the same provider gets the endpoint."""
    if model in (None, settings.model):
        window, vision = settings.context_window, settings.vision
        return Transport(
            settings.model or "", api_base=settings.api_base, context_window=window, vision=vision
        )
    same = provider_of(model or "") == provider_of(settings.model or "")
    return Transport(model or "", api_base=settings.api_base if same else None)


_KINDS: dict[str, type] = {
    "config": AgentConfig,
    "message_store": MessageStore,
    "wm_store": WorkingMemory,
    "enhancer": MessageEnhancer,
    "episodic_memory": EpisodicMemory,
    "flow_selector": FlowSelector,
    "summarizer": ConversationSummarizer,
    "tool_registry": ToolRegistry,
    "pool": SandboxPool,
    "security_guard": SecurityGuard,
    "logger": AgentLogger,
}


def _check_kinds(given: Mapping[str, Any]) -> None:
    facts = given["semantic_memory"]
    wanted = [(name, given[name], kind) for name, kind in _KINDS.items()]
    wanted += [("semantic_memory", each, SemanticMemory) for each in _as_list(facts)]
    for name, part, kind in wanted:
        if part is not None and not isinstance(part, kind):
            raise TypeError(f"{name} must be a {kind.__name__}, not {type(part).__name__}.")
    for name in ("llm", "script_gen_llm"):
        if (name == "llm" or given[name] is not None) and not hasattr(given[name], "stream"):
            raise TypeError(f'{name} must be like Transport("MODEL"), not {given[name]!r}.')


def _as_list(part: T | list[T] | None) -> list[T]:
    return part if isinstance(part, list) else [] if part is None else [part]


def build_agent(
    *,
    llm: Model,
    config: AgentConfig | None = None,
    script_gen_llm: Model | None = None,
    message_store: MessageStore | None = None,
    wm_store: WorkingMemory | None = None,
    enhancer: MessageEnhancer | None = None,
    episodic_memory: EpisodicMemory | None = None,
    semantic_memory: SemanticMemory | list[SemanticMemory] | None = None,
    flow_selector: FlowSelector | None = None,
    summarizer: ConversationSummarizer | None = None,
    tool_registry: ToolRegistry | None = None,
    pool: SandboxPool | None = None,
    security_guard: SecurityGuard = NOOP_GUARD,
    logger: AgentLogger | None = None,
    approvals: Approvals | None = None,
    notebook: NotebookParts | None = None,
    conversation: Conversation | None = None,
    servers: McpServers | None = None,
    cancellable: Cancellable | None = None,
    interloper: Interloper | None = None,
    configure: Callable[[Configurator], object] | None = None,
) -> Agent:
    """The agent of `%%agent`. Outside IPython it has no variables or cells.

    A host that builds an agent for each turn passes what outlasts one: `conversation`, `servers`
    and `pool`. What the agent makes for itself ends when it is closed.
    """
    _check_kinds(locals())
    config = config or AgentConfig()
    settings, kind = config.limits, config.kind
    policy = approvals or Approvals(settings.approve, ask_by_typing)
    policy.allowed_tools = settings.allow_tools
    notebook = notebook or NotebookParts.of_this_shell()
    guarding = Guarding(security_guard or NOOP_GUARD)
    own_conversation = conversation is None
    if message_store and not conversation:
        conversation = Conversation(message_store, Address(config.agent_id, kind.name))
    working = wm_store or (conversation.working if conversation else WorkingMemory())
    registry = ToolRegistry(
        [*(notebook_tools(notebook.shell) if notebook else ()), *(tool_registry or ())]
    )
    who = Rememberer(
        kind.name,
        holds_private=sees_project(kind),
        recalls=settings.privacy != "schema",
        owner=conversation.owner if conversation else "",
        notebook=notebook.path.name if notebook and notebook.path else "",
        slot=notebook.turn_key if notebook else "",
    )
    embedder = (
        Embedder(settings.embeddings) if settings.embeddings != "none" and can_embed() else None
    )
    memory = Memory(
        who, working, _as_list(semantic_memory), episodic_memory, enhancer, summarizer, embedder
    )

    trace = settings.trace and Path(config.folder, os.path.expanduser(settings.trace))

    def wire(c: Configurator) -> None:
        c.add_extension(policy)
        if settings.privacy == "schema":
            c.add_extension(SchemaOnly(working))
        c.add_extension(guarding)
        c.add_extension(KeptWithTheTurn(working))
        _add_notebook(c, config, notebook, working)
        _add_project(c, config, notebook, working, flow_selector or FlowSelector(), llm)
        c.add_tools(registry)
        c.add_extension(Checklist(working))
        c.add_extension(memory)
        if pool or script_gen_llm or settings.pool or settings.script_model:
            writer = script_gen_llm or (
                transport_for(settings, settings.script_model) if settings.script_model else llm
            )
            _add_scripts(c, guarding.around(writer), pool, registry, notebook)
        if allows(kind, "agent"):
            own = defined(notebook.shell, Persona) if notebook else []
            personas = [RESEARCHER, FILE_MINER, *settings.personas, *own]
            c.add_extension(
                SubAgents(personas, lambda name: guarding.around(transport_for(settings, name)))
            )
        if allows(kind, "mcp_connect"):
            c.add_extension(McpTools(settings.mcp, servers, working, llm))
        c.add_extension(Typed(kind))
        c.add_extension(Compaction(working, llm, settings.context_window))
        for name in dict.fromkeys(settings.plugins):
            c.add_extension(Plugin(name))
        c.append_system_prompt(config.introduction)
        c.add_listener(traces := logger or AgentLogger(trace))
        c.on_close(traces.close)
        if own_conversation:
            c.on_close(memory.end_conversation)
        if own_conversation and conversation:
            conversation.working = working
            c.add_extension(TurnKeeper(conversation, Turn()))
        if configure:
            configure(c)

    may_exceed = None if settings.max_cost else policy.may_spend_more
    return Agent(
        guarding.around(llm),
        id=config.id,
        step_limit=StepLimit(settings.max_steps),
        budget=Budget(
            settings.max_cost or COST_CHECKPOINT, settings.timeout, may_exceed, kind.max_cost
        ),
        history=conversation.history if conversation else None,
        cancellable=cancellable,
        interloper=interloper,
        configure=wire,
    )


def _add_notebook(
    c: Configurator, config: AgentConfig, parts: NotebookParts | None, working: WorkingMemory
) -> None:
    if not parts:
        return
    if not sees_notebook(config.kind):
        return c.add_secrets(lambda: secret_values(parts.shell.user_ns))
    schema_only = config.settings.privacy == "schema"
    context = NotebookContext(
        parts.shell, parts.errors, parts.told, parts.document, parts.place, working, schema_only
    )
    kernel = KernelTools(parts.shell, context, None if parts.document else parts.on_inline_cell)
    c.add_extension(context)
    c.add_extension(kernel)
    c.append_system_prompt("" if config.kind.prompt else SYSTEM_PROMPT)
    if parts.document:
        c.add_extension(CellTools(parts.document, parts.place, context, kernel))
        c.append_system_prompt(CELLS_PROMPT)


def _add_project(
    c: Configurator,
    config: AgentConfig,
    notebook: NotebookParts | None,
    working: WorkingMemory,
    selector: FlowSelector,
    chooser: Model,
) -> None:
    folder, settings, kind = Path(config.folder), config.settings, config.kind
    skills = find_skills(folder) if allows(kind, "skill") else FoundSkills()
    more = list(map(Path, settings.workspace))
    workspace = Workspace(folder, more, skills.folders, notebook.path if notebook else None)
    c.add_extension(FileTools(workspace, working))
    c.add_extension(SearchTools(workspace))
    c.add_extension(Shell(workspace))
    c.add_extension(WebTools(settings.search, settings.web_allow))
    if settings.approve == "read-only" and sees_project(kind):
        c.append_system_prompt(READ_ONLY_PROMPT)
    c.add_extension(Skills(skills, working, selector, chooser))
    c.add_extension(Rules(find_rules(folder, sees_project(kind)), working))


def _add_scripts(
    c: Configurator,
    writer: Model,
    pool: SandboxPool | None,
    registry: ToolRegistry,
    notebook: NotebookParts | None,
) -> None:
    if os.name != "posix":
        return
    if not pool:
        c.on_close((pool := SandboxPool()).close)
    if not notebook:
        return c.add_extension(ToolOrchestrator(writer, pool, registry))
    variables = partial(user_variables, notebook.shell)

    def offer(script: str) -> None:
        notebook.on_inline_cell(InlineCell(script))

    c.add_extension(ToolOrchestrator(writer, pool, registry, variables, summarize, offer))


def build_replay(
    turn: RecordedTurn,
    verdict: Verdict,
    *,
    notebook: NotebookParts,
    stored: Sequence[ToolFinished],
    may_run: bool,
    give_up: bool,
    schema_only: bool,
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
        if schema_only:
            c.add_extension(SchemaOnly(WorkingMemory()))
        configure(c)

    steps = StepLimit(sum(1 for _ in turn.calls) + 1)
    return Agent(
        replayer, step_limit=steps, history=history, cancellable=cancellable, configure=wire
    )

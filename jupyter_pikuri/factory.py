"""The one place where an agent's parts are wired together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .agent.approval import Approvals
from .agent.configurator import Configurator
from .agent.controls import Budget, Cancellable, Interloper, StepLimit
from .agent.core import Agent
from .agent.events import ToolFinished
from .agent.history import History
from .agent.model import Model
from .agent.typed_answers import ask_by_typing
from .notebook.cell_tools import CellTools
from .notebook.context import NotebookContext, Told
from .notebook.inline import InlineCell
from .notebook.prompt import CELLS_PROMPT, READ_ONLY_PROMPT, SYSTEM_PROMPT
from .notebook.protocol import Notebook, Place
from .notebook.tools import KernelTools
from .notebook.tracebacks import LatestError
from .notebook.variables import notebook_tools
from .replay.inputs import Verdict
from .replay.record import RecordedTurn
from .replay.replayer import Replayer
from .settings import COST_CHECKPOINT, Settings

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

    @classmethod
    def of_this_shell(cls) -> NotebookParts | None:
        from IPython.core.getipython import get_ipython

        shell = get_ipython()
        return cls(shell, LatestError(shell), Told()) if shell else None


def _add_notebook(c: Configurator, parts: NotebookParts) -> None:
    context = NotebookContext(parts.shell, parts.errors, parts.told, parts.document, parts.place)
    kernel = KernelTools(parts.shell, context, None if parts.document else parts.on_inline_cell)
    c.add_extension(context)
    c.add_extension(kernel)
    c.append_system_prompt(SYSTEM_PROMPT)
    if parts.document:
        c.add_extension(CellTools(parts.document, parts.place, context, kernel))
        c.append_system_prompt(CELLS_PROMPT)
    c.add_tools(notebook_tools(parts.shell))


def build_agent(
    *,
    llm: Model,
    settings: Settings | None = None,
    approvals: Approvals | None = None,
    notebook: NotebookParts | None = None,
    history: History | None = None,
    cancellable: Cancellable | None = None,
    interloper: Interloper | None = None,
    configure: Callable[[Configurator], object] | None = None,
) -> Agent:
    """The agent of `%%agent`. Outside IPython, it has only the tools that `configure` adds."""
    limits = settings or Settings()
    policy = approvals or Approvals(limits.approve, ask_by_typing)
    notebook = notebook or NotebookParts.of_this_shell()

    def wire(c: Configurator) -> None:
        c.add_extension(policy)
        if notebook:
            _add_notebook(c, notebook)
        if limits.approve == "read-only":
            c.append_system_prompt(READ_ONLY_PROMPT)
        if configure:
            configure(c)

    may_exceed = None if limits.max_cost else policy.may_spend_more
    return Agent(
        llm,
        step_limit=StepLimit(limits.max_steps),
        budget=Budget(limits.max_cost or COST_CHECKPOINT, limits.timeout, may_exceed),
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

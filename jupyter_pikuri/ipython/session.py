"""What one kernel remembers between cells, and a turn from start to finish."""

from __future__ import annotations

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from traitlets import Any as AnyTrait
from traitlets.config import Configurable

from ..agent.approval import Answer, Approvals, Question
from ..agent.core import Agent
from ..agent.events import Notice
from ..agent.history import History
from ..agent.model import Model, ModelError
from ..agent.result import TurnEnded, TurnResult
from ..agent.secrets import Secrets
from ..factory import NotebookParts, build_agent
from ..notebook.context import Told
from ..notebook.tools import InlineCell
from ..notebook.tracebacks import LatestError
from ..notebook.variables import secret_values
from ..settings import DECLARED, FILE_NAME, Resolved, resolve
from .failures import AgentCancelled, AgentError
from .flags import Options
from .interrupts import TurnControl
from .kernel import ShellTap, can_prompt, kernel_of
from .picker import transport_for, with_model
from .views import CellView, TerminalView, View

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

_TRAITS = {
    name: AnyTrait(None, allow_none=True, help=declared.metadata["help"]).tag(config=True)
    for name, declared in DECLARED.items()
}
Pikuri = type("Pikuri", (Configurable,), {"__doc__": "The settings, for `%config`.", **_TRAITS})


@dataclass
class Conversation:
    history: History = field(default_factory=History)
    told: Told = field(default_factory=Told)
    turns: list[tuple[str, TurnResult]] = field(default_factory=list)
    inline_cells: list[InlineCell] = field(default_factory=list)
    """Those of the last turn that had any."""


class Session:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.config = Pikuri(parent=shell)
        self.errors = LatestError(shell)
        self.conversations: dict[str, Conversation] = defaultdict(Conversation)
        self.grants: set[str] = set()
        self.spending: list[tuple[str, TurnResult]] = []
        """Every turn of this kernel with its model, whatever was reset since."""
        self.transport: Model | None = None
        """Takes the place of the model that the settings name. For tests."""
        self.busy = False
        self._kernel = kernel_of(shell)
        self._tap = ShellTap(self._kernel)
        self._secrets = Secrets()
        self._secrets.add_source(lambda: secret_values(shell.user_ns))
        self.folder = Path.cwd()  # The project stays the same after an `os.chdir`.

    def resolve(self, options: Options) -> Resolved:
        config = {n: value for n in DECLARED if (value := getattr(self.config, n)) is not None}
        return resolve(self.folder, config, options.settings)

    def mask(self, text: str) -> str:
        self._secrets.refresh()
        return self._secrets.mask(text)

    def note_cell(self, result: ExecutionResult | None) -> None:
        if result and not self.busy:
            error = result.error_in_exec
            if not isinstance(error, AgentError | AgentCancelled):
                self.errors.note(result)

    def parts(self, conversation: Conversation, cells: list[InlineCell]) -> NotebookParts:
        return NotebookParts(self.shell, self.errors, conversation.told, cells.append)

    def run_turn(self, prompt: str, options: Options) -> None:
        """Run a turn in the current cell, and fail the cell unless the turn is done."""
        if self.busy:
            raise AgentError("An agent's code cannot start another turn.")
        resolved = self.resolve(options)
        control = TurnControl(self._tap.pump, in_kernel=self._kernel is not None)
        model = self.transport.name if self.transport else resolved.settings.model or ""
        self.busy = True
        try:
            with control.installed(), closing(self._view(control, model)) as view:
                result = self._run(prompt, options, resolved, control, view)
        finally:
            self.busy = False
        if options.out:
            self.shell.user_ns[options.out] = result
        if result.status == "cancelled" or control.cancelled:
            raise AgentCancelled("Agent turn cancelled.") from None
        if result.status != "done":
            raise AgentError(f"Agent turn {result.status}: {result.reason}") from None

    def _view(self, control: TurnControl, model: str) -> View:
        if self._kernel is None:
            return TerminalView()
        return CellView(self.shell, self._tap, control, can_prompt(self._kernel), model)

    def _run(
        self, prompt: str, options: Options, resolved: Resolved, control: TurnControl, view: View
    ) -> TurnResult:
        conversation = self.conversations[options.name]
        cells: list[InlineCell] = []
        agent: Agent | None = None

        def ask(question: Question) -> Answer | None:
            return view.ask(question, agent.check if agent else control.check)

        if resolved.withheld:
            names = ", ".join(resolved.withheld)
            view(Notice("", f"{FILE_NAME} sets {names}, which waits for %agent trust."))
        try:
            settings, transport = resolved.settings, self.transport
            if not transport:
                with control.interruptible():
                    settings, notice = with_model(settings, ask, control.check)
                transport = transport_for(settings)
                if notice:
                    view(Notice("", notice))
            agent = build_agent(
                llm=transport,
                settings=settings,
                approvals=Approvals(settings.approve, ask, self.grants),
                notebook=self.parts(conversation, cells),
                history=conversation.history,
                cancellable=control,
                configure=lambda c: c.add_listener(view),
            )
            with agent, control.interruptible(settings.timeout):
                result = agent.run_loop(prompt)
        except (KeyboardInterrupt, TurnEnded):
            stopped = TurnResult("", "cancelled", reason="Stopped by the user.")
            result = (agent and agent.last_result) or stopped
        except (AgentError, ModelError, ValueError, OSError) as error:
            result = TurnResult("", "failed", reason=self.mask(str(error)))
        view.finish(result.status)
        if agent:
            conversation.turns.append((prompt, result))
            self.spending.append((agent.transport.name, result))
        conversation.inline_cells = cells or conversation.inline_cells
        return result

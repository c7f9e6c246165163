"""A turn in a shell, from its prompt to its result."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

from .. import __version__
from ..agent import events
from ..agent.approval import Answer, Approvals, Question
from ..agent.configurator import Configurator
from ..agent.controls import Interloper
from ..agent.core import Agent
from ..agent.model import Model, ModelError
from ..agent.result import TurnEnded, TurnResult
from ..conversations.conversation import Turn
from ..conversations.keeper import TurnKeeper
from ..factory import NotebookParts, build_agent
from ..notebook.inline import InlineCell
from ..notebook.protocol import NoAnswer, Notebook, Place
from ..settings import FILE_NAME, Settings
from ..transcript.blocks import Transcript
from .cell_output import CellOutput
from .failures import AgentCancelled, AgentError
from .flags import Options
from .interrupts import TurnControl
from .kernel import current_request, keep_execution_count
from .live import LiveTurn, Screen
from .picker import transport_for, with_model
from .session import Session
from .terminal import TerminalTurn

if TYPE_CHECKING:
    from .sidebar import Sidebar


class TurnRun:
    """With a `place` the turn comes from the sidebar. Without, it shows in the running cell."""

    def __init__(
        self,
        session: Session,
        sidebar: Sidebar,
        prompt: str,
        options: Options,
        place: Place | None = None,
    ) -> None:
        if session.busy:
            raise AgentError("An agent's code cannot start another turn.")
        self._session, self._sidebar = session, sidebar
        self._prompt, self._options = prompt, options
        self._resolved = session.resolve(options)
        self._request = current_request(session.kernel)
        self._place = place or Place(self._request.cell_id)
        self._frontend = session.frontend()
        self._conversation = session.conversation(options.name, self._frontend)
        self._control = TurnControl(session.channel.tap.pump, session.kernel is not None)
        self._interloper = Interloper()
        self._turn = Turn()
        self._inline_cells: list[InlineCell] = []
        self._agent: Agent | None = None

    def run(self) -> TurnResult:
        session = self._session
        session.busy = True
        try:
            with self._control.installed(), closing(self._open_view()) as self._view:
                result = self._run_agent()
                self._conclude(result)
        finally:
            session.busy = False
        return result

    @property
    def began(self) -> bool:
        """Whether the conversation has this turn. If not, only the result says what went wrong."""
        return bool(self._turn.events)

    def run_as_cell(self) -> None:
        """Fail the cell unless the turn is done."""
        if self._session.kernel:
            keep_execution_count(self._session.kernel)
        result = self.run()
        if self._options.out:
            self._session.shell.user_ns[self._options.out] = result
        if result.status == "cancelled" or self._control.cancelled:
            raise AgentCancelled("Agent turn cancelled.") from None
        if result.status != "done":
            raise AgentError(f"Agent turn {result.status}: {result.reason}") from None

    def _open_view(self) -> LiveTurn | TerminalTurn:
        session = self._session
        if session.kernel is None:
            return TerminalTurn()
        self._conversation.refresh()
        transcript = Transcript(self._turn.id)
        model = session.transport.name if session.transport else self._resolved.settings.model
        transcript.footer.model = model or ""
        in_cell = self._place.is_prompt
        watched = self._request.can_prompt or not in_cell
        live = LiveTurn(transcript, self._control, self._interloper, watched)
        screens: list[Screen] = []
        if in_cell:
            screens.append(CellOutput(session.shell, session.channel.tap, live, watched))
        if self._frontend and self._frontend.remembers:
            prompt, name = session.mask(self._prompt), self._options.name
            screens.append(self._sidebar.screen(self._frontend, name, live, prompt, not in_cell))
        live.start(screens)
        return live

    def _ask(self, question: Question) -> Answer | None:
        return self._view.ask(question, self._check)

    def _check(self) -> None:
        (self._agent or self._control).check()

    def _notice(self, text: str) -> None:
        if text:
            self._view(events.Notice("", text))

    def _run_agent(self) -> TurnResult:
        if names := ", ".join(self._resolved.withheld):
            self._notice(f"{FILE_NAME} sets {names}, which waits for %agent trust.")
        try:
            with self._control.interruptible():
                settings, model = self._choose_model()
                document = self._open_notebook()
            self._agent = self._build(settings, model, document)
            with self._agent, self._control.interruptible(settings.timeout):
                return self._agent.run_loop(self._prompt)
        except (KeyboardInterrupt, TurnEnded):
            stopped = TurnResult("", "cancelled", reason="Stopped by the user.")
            return (self._agent and self._agent.last_result) or stopped
        except (AgentError, ModelError, ValueError, OSError) as error:
            return TurnResult("", "failed", reason=self._session.mask(str(error)))

    def _choose_model(self) -> tuple[Settings, Model]:
        if self._session.transport:
            return self._resolved.settings, self._session.transport
        settings, notice = with_model(self._resolved.settings, self._ask, self._check)
        self._notice(notice)
        return settings, transport_for(settings)

    def _open_notebook(self) -> Notebook | None:
        session, frontend = self._session, self._frontend
        if not frontend:
            if theirs := session.frontends.other_versions.get(self._request.client or ""):
                versions = f"JupyterLab has jupyter_pikuri {theirs} and this kernel {__version__}"
                self._notice(f"{versions}, so cells are inline. Install the same version in both.")
            return None
        if frontend.remembers:
            with self._conversation.storing():
                session.store.note_notebook(
                    frontend.notebook, str(frontend.path), frontend.cell_ids
                )
        try:
            return session.notebook(frontend, self._check)
        except NoAnswer:
            self._notice("The notebook's tab does not answer, so cells are inline.")
            return None

    def _build(self, settings: Settings, model: Model, document: Notebook | None) -> Agent:
        session, conversation = self._session, self._conversation

        def configure(c: Configurator) -> None:
            c.add_listener(self._view)
            c.add_extension(TurnKeeper(conversation, self._turn))

        add_inline = self._inline_cells.append
        return build_agent(
            llm=model,
            settings=settings,
            approvals=Approvals(settings.approve, self._ask, session.grants),
            notebook=NotebookParts(
                session.shell, session.errors, conversation.told, add_inline, document, self._place
            ),
            history=conversation.history,
            cancellable=self._control,
            interloper=self._interloper,
            configure=configure,
        )

    def _conclude(self, result: TurnResult) -> None:
        session, conversation = self._session, self._conversation
        self._notice(conversation.store_problem)
        session.channel.tap.pump()
        if unsent := self._view.finish(result.status):
            conversation.mark(self._turn, unsent=list(map(session.mask, unsent)))
        if self._agent and self.began:
            session.spending.append((self._agent.transport.name, result))
        conversation.inline_cells = self._inline_cells or conversation.inline_cells

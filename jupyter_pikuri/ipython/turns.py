"""A turn in a shell, from its prompt to its result."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import __version__
from ..agent import events
from ..agent.approval import Answer, Approvals, Question
from ..agent.configurator import Configurator
from ..agent.controls import Interloper
from ..agent.core import Agent
from ..agent.model import Model, ModelError
from ..agent.result import TurnEnded, TurnResult
from ..agent.tool import ToolError
from ..conversations.conversation import Conversation, Turn
from ..conversations.keeper import TurnKeeper
from ..extensions.memory.tools import recalled_facts
from ..factory import NotebookParts, build_replay, transport_for
from ..notebook.inline import InlineCell
from ..notebook.protocol import NoAnswer, Place
from ..replay.digests import text_digest
from ..replay.record import RecordedTurn
from ..replay.recorder import Recorder
from ..settings import FILE_NAME, Settings
from .failures import AgentCancelled, AgentError, RecordMismatch
from .flags import Options
from .interrupts import TurnControl
from .kernel import count_taken, current_request, keep_execution_count
from .picker import with_model
from .remote import RemoteNotebook
from .reruns import Rerun
from .session import Session
from .views import TurnView

if TYPE_CHECKING:
    from .sidebar import Sidebar


class NothingToDo(AgentError):
    """`%agent fix` has neither an error nor a record."""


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
        self._session, self._prompt, self._options = session, prompt, options
        self._request, self._frontend = current_request(session.kernel), session.frontend()
        self._resolved = session.resolve(options, self._frontend)
        self._path = (
            self._frontend.path if self._frontend and self._frontend.path.parent.is_dir() else None
        )
        try:
            self._kind = session.agent_config(options, self._resolved.settings, session.folder).kind
        except ValueError as error:
            hint = (
                " The project's own wait for %agent trust."
                if "types" in self._resolved.withheld
                else ""
            )
            raise AgentError(f"{error}{hint}") from None
        self._slot = ""
        self._facts: dict[str, str] = {}
        self._place = place or Place(self._request.cell_id)
        self._conversation = session.conversation(options.conversation, self._frontend)
        self._conversation.refresh()
        self._control = TurnControl(session.channel.tap.pump, session.kernel is not None)
        self._interloper, self._turn = Interloper(), Turn()
        self._view = TurnView(session, sidebar, self._frontend, self._control, self._interloper)
        self._inline_cells: list[InlineCell] = []
        self._agent: Agent | None = None
        self._document: RemoteNotebook | None = None

    @property
    def began(self) -> bool:
        """Whether the conversation has this turn. If not, only the result says what went wrong."""
        return bool(self._turn.events)

    @property
    def _folder(self) -> Path:
        return self._path.parent if self._path else self._session.folder

    def run(self) -> TurnResult:
        session = self._session
        model = session.transport.name if session.transport else self._resolved.settings.model
        session.busy, session.last_turn_was_live = True, False
        try:
            with self._control.installed(), closing(self._view):
                self._view.open(
                    self._turn.id, self._prompt, self._options.conversation, model, self._place
                )
                result = self._outcome()
                self._conclude(result)
        finally:
            session.busy = False
        return result

    def run_as_cell(self) -> None:
        """Fail the cell unless the turn is done."""
        with count_taken(self._session.shell):
            if self._session.kernel:
                keep_execution_count(self._session.kernel)
            result = self.run()
        if self._options.out:
            self._session.shell.user_ns[self._options.out] = result
        if result.status == "cancelled" or self._control.cancelled:
            raise AgentCancelled("Agent turn cancelled.") from None
        if isinstance(result.error, RecordMismatch | NothingToDo):
            raise result.error from None
        if result.status != "done":
            says_so = self._kind.work and result.reason.startswith(self._kind.work)
            opening = "" if says_so else f"Agent turn {result.status}: "
            raise AgentError(opening + result.reason) from None

    def _ask(self, question: Question) -> Answer | None:
        return self._view.ask(question, self._check)

    def _check(self) -> None:
        (self._agent or self._control).check()

    def _outcome(self) -> TurnResult:
        if names := ", ".join(self._resolved.withheld):
            self._view.notice(f"{FILE_NAME} sets {names}, which waits for %agent trust.")
        try:
            with self._control.interruptible():
                self._open_notebook()
                rerun = self._find_rerun()
            if (
                rerun
                and (recorded := rerun.to_replay())
                and (result := self._replay(rerun, recorded))
            ):
                return result
            return self._ask_the_model(rerun)
        except (KeyboardInterrupt, TurnEnded):
            stopped = TurnResult("", "cancelled", reason="Stopped by the user.")
            return (self._agent and self._agent.last_result) or stopped
        except (AgentError, ModelError, ToolError, ValueError, OSError) as error:
            return TurnResult("", "failed", reason=self._session.mask(str(error)), error=error)

    def _open_notebook(self) -> None:
        session, frontend = self._session, self._frontend
        if not frontend:
            if theirs := session.frontends.other_versions.get(self._request.client or ""):
                versions = f"JupyterLab has jupyter_pikuri {theirs} and this kernel {__version__}"
                self._view.notice(f"{versions}, so cells are inline. Install the same in both.")
            return
        if frontend.remembers:
            with self._conversation.storing():
                session.store.note_notebook(
                    frontend.notebook, str(frontend.path), frontend.cell_ids
                )
        try:
            self._document = session.notebook(frontend, self._check)
        except NoAnswer:
            self._view.notice("The notebook's tab does not answer, so cells are inline.")

    def _find_rerun(self) -> Rerun | None:
        session, options, settings = self._session, self._options, self._resolved.settings
        if not self._place.is_prompt:
            return None
        located = session.kernel and session.locator.locate(
            self._request, self._frontend, self._document, settings.notebook
        )
        if not located:
            if settings.replay == "replay":
                cause = "PIKURI_REPLAY is replay, but no notebook is known to hold this cell."
                raise RecordMismatch(f"{cause} Set PIKURI_NOTEBOOK.")
            self._view.remark("not recorded")
            return None
        self._path = located.path if located.path.parent.is_dir() else None
        asked = RecordedTurn(
            "", located.cell_id, session.mask(self._prompt), options.recorded_flags
        )
        asked.fresh, asked.error = options.fresh, options.error
        return Rerun(session, located, asked, options, settings, not self._request.can_prompt)

    def _parts(self, conversation: Conversation) -> NotebookParts:
        session = self._session
        return NotebookParts(
            session.shell,
            session.errors,
            conversation.told,
            self._inline_cells.append,
            self._document,
            self._place,
            self._path,
            self._slot,
        )

    def _replay(self, rerun: Rerun, recorded: RecordedTurn) -> TurnResult | None:
        """None if the record is outdated and the model is to be asked."""
        conversation, refresh = self._conversation, self._resolved.settings.replay == "refresh"
        with self._control.interruptible():
            verdict, give_up = rerun.check(recorded), refresh or rerun.fails_if_outdated
            may_run = not (verdict.outdated and give_up) and rerun.may_run(recorded, self._ask)
        earlier = rerun.earlier_turns(conversation)
        known = next((turn for turn in earlier if turn.id == recorded.id), None)
        stored = [e for e in known.events if isinstance(e, events.ToolFinished)] if known else []
        # On the side, so that a replay which comes to nothing leaves the conversation as it is.
        aside, turn = Conversation(conversation.store), Turn(recorded.id, facts={"key": rerun.key})

        def configure(c: Configurator) -> None:
            c.add_listener(self._view)
            c.add_extension(TurnKeeper(aside, turn))

        self._agent = build_replay(
            recorded,
            verdict,
            notebook=self._parts(aside),
            stored=stored,
            may_run=may_run,
            give_up=give_up,
            schema_only=recorded.schema_only and self._resolved.settings.privacy == "schema",
            history=aside.history,
            cancellable=self._control,
            configure=configure,
        )
        with self._agent, self._control.interruptible():
            result = self._agent.run_loop(recorded.prompt)
        if verdict.outdated and refresh:
            self._view.start_over(f"Asking again, because {verdict.why_outdated}.")
            self._inline_cells.clear()
            return None
        if verdict.outdated and give_up:
            raise rerun.outdated_error(recorded, verdict)
        if result.status == "done":
            self._turn = known or turn
            if stale := [each for each in earlier if each is not known]:
                conversation.remove(stale)
            if not known:
                conversation.adopt(turn)
            conversation.set_outdated(self._turn, verdict.why_outdated)

            def announce(event: events.Event) -> None:
                self._view.afterwards(event)
                conversation.set_outdated(self._turn, verdict.why_outdated)

            rerun.replayed(recorded, verdict, announce)
        if recorded.kept:
            conversation.inline_cells = []
        return result

    def _ask_the_model(self, rerun: Rerun | None) -> TurnResult:
        session, conversation, self._agent = self._session, self._conversation, None
        if self._options.error == "":
            raise NothingToDo("There is no error to fix.")
        with self._control.interruptible():
            settings, model = self._resolved.settings, session.transport
            if not model:
                settings, notice = with_model(settings, self._ask, self._check)
                model = transport_for(settings)
                self._view.notice(notice)
        if self._resolved.servers_withheld and not session.told_of_servers:
            session.told_of_servers = True
            self._view.notice("The servers in the project's .mcp.json wait for %agent trust.")
        session.last_turn_was_live = True
        recorder = rerun.recorder(self._turn.id) if rerun else None
        with conversation.replacing(rerun.earlier_turns(conversation) if rerun else [], self._turn):
            if written := rerun and rerun.cells_written_before():
                conversation.tell(written)
            result = self._run_live(settings, model, rerun, recorder)
        if rerun and recorder and result.status == "done":
            self._agent = None  # Saving asks the frontend, whatever the turn's time limit says.
            cells_now = self._document.cells if self._document else list
            if problem := session.quietly(lambda: rerun.save(recorder, cells_now, self._facts)):
                self._view.notice(f"This turn is not recorded: {problem}")
        return result

    def _run_live(
        self, settings: Settings, model: Model, rerun: Rerun | None, recorder: Recorder | None
    ) -> TurnResult:
        session, conversation = self._session, self._conversation

        def configure(c: Configurator) -> None:
            c.add_listener(self._view)
            c.add_extension(TurnKeeper(conversation, self._turn))
            if recorder:
                c.add_extension(recorder)

        self._slot = text_digest(f"{self._path} {rerun.key}") if rerun else self._turn.id
        config = session.agent_config(self._options, self._within_budget(settings), self._folder)
        self._agent = session.build_agent(
            model,
            config,
            conversation=conversation,
            approvals=Approvals(settings.approve, self._ask, session.grants),
            notebook=self._parts(conversation),
            cancellable=self._control,
            interloper=self._interloper,
            configure=configure,
        )
        try:
            with self._agent, self._control.interruptible(config.limits.timeout):
                return self._agent.run_loop(self._prompt)
        finally:
            self._facts = recalled_facts(conversation.working)
            session.note_spending(self._prompt[:1000], self._agent.spent)
            if rerun and self.began:
                conversation.mark(self._turn, key=rerun.key, slot=self._slot)

    def _within_budget(self, settings: Settings) -> Settings:
        """`pikuri run --max-cost` caps all its turns together."""
        if not self._frontend or self._frontend.budget is None:
            return settings
        spent = sum(usage.cost or 0 for *_, usage in self._session.spending)
        if (left := self._frontend.budget - spent) <= 0:
            raise AgentError("The run's cost cap is spent. Raise --max-cost to go on.")
        return replace(settings, max_cost=min(left, settings.max_cost or left))

    def _conclude(self, result: TurnResult) -> None:
        session, conversation = self._session, self._conversation
        self._view.notice(conversation.store_problem)
        session.channel.tap.pump()
        if unsent := self._view.finish(result, self._turn.id):
            conversation.mark(self._turn, unsent=list(map(session.mask, unsent)))
        if self._inline_cells:
            conversation.inline_cells, conversation.inline_turn = self._inline_cells, self._turn.id

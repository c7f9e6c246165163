"""Everything that shows one turn: its cell or terminal, the sidebar, and `pikuri run`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..agent import events
from ..agent.approval import Answer, Question
from ..agent.controls import Interloper
from ..agent.listeners import RateLimitedListener
from ..agent.model import Check
from ..agent.result import TurnResult
from ..conversations.serial import event_to_json, plain
from ..notebook.protocol import Place
from ..transcript.blocks import Transcript
from .cell_output import CellOutput
from .frontends import Frontend
from .interrupts import TurnControl
from .kernel import current_request
from .live import LiveTurn, Screen
from .session import Session
from .terminal import TerminalTurn

if TYPE_CHECKING:
    from .sidebar import Sidebar


class TurnView:
    def __init__(
        self,
        session: Session,
        sidebar: Sidebar,
        frontend: Frontend | None,
        control: TurnControl,
        interloper: Interloper,
    ) -> None:
        self._session, self._sidebar, self._frontend = session, sidebar, frontend
        self._control, self._interloper = control, interloper
        self._shown: LiveTurn | TerminalTurn | None = None
        self._cell: CellOutput | None = None
        is_runner = frontend and not frontend.remembers
        self._to_runner = RateLimitedListener(self._send_to_runner) if is_runner else None

    def open(self, turn_id: str, prompt: str, name: str, model: str | None, place: Place) -> None:
        session = self._session
        if session.kernel is None:
            self._shown = TerminalTurn()
            return
        self._turn_id, transcript = turn_id, Transcript(turn_id)
        transcript.footer.model = model or ""
        watched = current_request(session.kernel).can_prompt or not place.is_prompt
        live = self._shown = LiveTurn(transcript, self._control, self._interloper, watched)
        screens: list[Screen] = []
        if place.is_prompt:
            self._cell = CellOutput(session.shell, session.channel.tap, live, watched)
            screens.append(self._cell)
        if (frontend := self._frontend) and frontend.remembers:
            masked = session.mask(prompt)
            screens.append(self._sidebar.screen(frontend, name, live, masked, not place.is_prompt))
        live.start(screens)

    def __call__(self, event: events.Event) -> None:
        assert self._shown
        self._shown(event)
        if self._to_runner and not isinstance(
            events.innermost(event), events.ToolOutput | events.Changed
        ):
            self._to_runner(event)

    def _send_to_runner(self, event: events.Event) -> None:
        self._tell_runner("event", event=event_to_json(event))

    def _tell_runner(self, kind: str, **fields: object) -> None:
        if self._to_runner and self._frontend:
            self._session.channel.send(kind, to=self._frontend.client, turn=self._turn_id, **fields)

    def notice(self, text: str) -> None:
        if text:
            self(events.Notice("", text))

    def remark(self, text: str) -> None:
        if isinstance(self._shown, LiveTurn):
            self._shown.transcript.footer.remark = text

    def start_over(self, why: str) -> None:
        if isinstance(self._shown, LiveTurn):
            self._shown.transcript.clear()
        self._tell_runner("start_over")
        self.notice(why)

    def afterwards(self, event: events.Event) -> None:
        """Change the output of a turn that is over."""
        self(event)
        if self._cell:
            self._cell.draw()

    def ask(self, question: Question, check: Check) -> Answer | None:
        assert self._shown
        return self._shown.ask(question, check)

    def finish(self, result: TurnResult, record_id: str) -> list[str]:
        """Gives the steering that came too late for the model."""
        assert self._shown
        self._tell_runner("ended", result=plain(result), record_id=record_id)
        return self._shown.finish(result.status)

    def close(self) -> None:
        if self._shown:
            self._shown.close()

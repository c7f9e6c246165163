"""Showing a turn while it runs, and asking the person who watches it."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
import time
import uuid
from typing import TYPE_CHECKING, Any, Protocol, TextIO

from ..agent import events
from ..agent.approval import Answer, Question
from ..agent.configurator import log
from ..agent.controls import POLL_SECONDS
from ..agent.listeners import TerminalListener
from ..agent.model import Check, Json
from ..agent.result import TurnStatus
from ..agent.typed_answers import ask_by_typing
from ..transcript.blocks import Card, Transcript
from ..transcript.html import Renderer
from ..transcript.patches import Patcher
from ..transcript.plain import plain_text
from .interrupts import TurnControl
from .kernel import ShellTap

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .widget import TurnWidget

FRAME_SECONDS = 0.05
_HELLO_SECONDS = 3.0
_BYTES_PER_SECOND = 500_000
_WIDGET_MIME = "application/vnd.jupyter.widget-view+json"


class View(Protocol):
    def __call__(self, event: events.Event) -> None: ...

    def ask(self, question: Question, check: Check) -> Answer | None: ...

    def finish(self, status: TurnStatus) -> None:
        """Called also if the turn never began."""

    def close(self) -> None: ...


class TerminalView:
    def __init__(self) -> None:
        # Its own descriptor: while the agent's code runs, the usual one is captured.
        self._own: TextIO | None = None
        if (stdout := sys.__stdout__) and stdout is sys.stdout:
            stdout.flush()
            self._own = os.fdopen(os.dup(1), "w", encoding=stdout.encoding, errors="replace")
        self._listener = TerminalListener(self._own, ending=False)

    def __call__(self, event: events.Event) -> None:
        self._listener(event)

    def ask(self, question: Question, check: Check) -> Answer | None:
        return ask_by_typing(question) if sys.stdin and sys.stdin.isatty() else None

    def finish(self, status: TurnStatus) -> None:
        pass

    def close(self) -> None:
        if self._own:
            self._own.close()


class CellView:
    """One output: a widget while the turn runs and a frontend draws it, else static HTML."""

    def __init__(
        self,
        shell: InteractiveShell,
        tap: ShellTap,
        control: TurnControl,
        watched: bool,
        model: str,
    ) -> None:
        self._publish: Any = shell.display_pub.publish  # Bound now, ahead of any capture.
        self._tap = tap
        self._control = control
        self._watched = watched
        self.transcript = Transcript()
        self.transcript.footer.model = model
        self._renderer, self._patcher = Renderer(self.transcript), Patcher()
        self._display_id = uuid.uuid4().hex
        self._shown: Json | None = None
        self._answers: dict[int, Answer] = {}
        self._greeted = self._send_whole = False
        self._dirty, self._closed = threading.Event(), threading.Event()
        self._drawing = threading.Lock()
        self._widget = self._open_widget() if watched and tap.works else None
        self._hello_deadline = time.monotonic() + _HELLO_SECONDS
        self._draw()
        redraw = contextvars.copy_context().run  # Carries the cell that output belongs to.
        threading.Thread(target=redraw, args=[self._keep_drawing], daemon=True).start()

    def _open_widget(self) -> TurnWidget:
        from .widget import TurnWidget

        self._blocks = self._renderer.blocks()
        widget = TurnWidget(frame=self._patcher.frame(self._blocks, whole=True))
        self._tap.listen(widget.model_id, self._receive)
        return widget

    def __call__(self, event: events.Event) -> None:
        self.transcript(event)
        if not self._dirty.is_set():
            self._dirty.set()

    def _receive(self, data: Json) -> None:
        message = data.get("content") or {}
        match message.get("type"):
            case "hello":
                self._greeted = self._send_whole = True
                self._dirty.set()
            case "answer":
                answer = Answer(str(message.get("option")), str(message.get("words", "")))
                self._answers.setdefault(message.get("question", -1), answer)
            case "stop":
                self._control.stop()

    @property
    def _live(self) -> bool:
        """Whether a frontend draws the widget, or may yet."""
        hoping = self._tap.heard_until < self._hello_deadline
        return bool(self._widget) and not self._closed.is_set() and (self._greeted or hoping)

    def _keep_drawing(self) -> None:
        while not self._closed.is_set():
            self._dirty.wait(None if self._greeted or not self._live else 0.5)
            self._dirty.clear()
            started = time.monotonic()
            try:
                size = self._draw(unless_closed=True)
            except Exception:
                return log.exception("Drawing the turn failed; the turn goes on")
            if size:  # Large frames come less often, so that drawing never slows the turn.
                spent = time.monotonic() - started
                self._closed.wait(max(FRAME_SECONDS, min(4 * spent, 1), size / _BYTES_PER_SECOND))

    def _draw(self, unless_closed: bool = False) -> int:
        """Bring the output up to date, and give the number of characters sent."""
        with self._drawing:
            if unless_closed and self._closed.is_set():
                return 0
            if not (self._widget and self._live):
                page = self._renderer.page()
                changed = self._show({"text/html": page, "text/plain": plain_text(self.transcript)})
                return len(page) * (changed and bool(self.transcript.body))
            view = {"version_major": 2, "version_minor": 0, "model_id": self._widget.model_id}
            self._show({_WIDGET_MIME: view, "text/plain": "The agent is working…"})
            before, self._blocks = self._blocks, self._renderer.blocks()
            # Until the frontend says hello, it may have missed frames.
            whole = self._send_whole or (not self._greeted and before != self._blocks)
            self._send_whole = False
            if not (frame := self._patcher.frame(self._blocks, whole)):
                return 0
            self._widget.frame = frame
            return sum(len(splice[-1]) for splice in frame["splices"]) * (before != self._blocks)

    def _show(self, data: Json) -> bool:
        if data == self._shown:
            return False
        transient = {"display_id": self._display_id}
        self._publish(data, {}, transient=transient, update=self._shown is not None)
        self._shown = data
        return True

    def ask(self, question: Question, check: Check) -> Answer | None:
        if not self._watched:
            return None
        self.transcript.ask(question)
        assert self.transcript.asking
        asked = self.transcript.asking.id
        self._dirty.set()
        try:
            while self._live and asked not in self._answers:
                time.sleep(POLL_SECONDS / 2)
                check()
            if asked in self._answers:
                return self._answers[asked]
            self.transcript.asking = None  # Buttons would be dead in static output.
            self._draw()
            return ask_by_typing(question)
        finally:
            self.transcript.answered(question)
            self._dirty.set()

    def finish(self, status: TurnStatus) -> None:
        self.transcript.footer.status = status
        self.transcript.footer.version += 1

    def close(self) -> None:
        self._closed.set()
        self._dirty.set()
        try:
            self._draw()
            self._show_interactive_outputs()
        finally:
            if self._widget:
                self._tap.forget(self._widget.model_id)
                self._widget.dispose()

    def _show_interactive_outputs(self) -> None:
        """A card holds no scripts, so a cell's charts and widgets follow it as ordinary outputs."""
        for card in self.transcript.body:
            for output in card.outputs if isinstance(card, Card) and card.call.lasting else ():
                data = output.get("data", {})
                if native := {m: v for m, v in data.items() if m.startswith("application/vnd.")}:
                    self._publish({"text/plain": data.get("text/plain", ""), **native}, {})

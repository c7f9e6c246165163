"""A running turn in a kernel: drawing it on its screens, and hearing the person who watches."""

from __future__ import annotations

import contextvars
import threading
import time
from dataclasses import replace
from typing import Protocol

from ..agent import events
from ..agent.approval import Answer, Question
from ..agent.configurator import log
from ..agent.controls import POLL_SECONDS, Interloper
from ..agent.model import Check, Json
from ..agent.result import TurnStatus
from ..agent.typed_answers import ask_by_typing
from ..transcript.blocks import Note, Transcript
from ..transcript.html import Renderer
from .interrupts import TurnControl

FRAME_SECONDS = 0.055
_CHARACTERS_PER_SECOND = 500_000


class Screen(Protocol):
    @property
    def has_buttons(self) -> bool: ...

    def draw(self) -> int:
        """Bring the screen up to date, and give the number of characters sent."""

    def close(self) -> None: ...


class LiveTurn:
    def __init__(
        self, transcript: Transcript, control: TurnControl, interloper: Interloper, watched: bool
    ) -> None:
        self.transcript, self.renderer = transcript, Renderer(transcript)
        self.closed = threading.Event()
        self._control, self._interloper, self._watched = control, interloper, watched
        self._screens: list[Screen] = []
        self._answers: dict[int, Answer] = {}
        self._amended: dict[int, str] = {}
        self._dirty = threading.Event()
        self._drawing, self._steering = threading.Lock(), threading.Lock()
        self._steerable = True

    def start(self, screens: list[Screen]) -> None:
        self._screens = screens
        self._draw()
        in_this_cell = contextvars.copy_context().run
        threading.Thread(target=in_this_cell, args=[self._keep_drawing], daemon=True).start()

    def redraw(self) -> None:
        if not self._dirty.is_set():
            self._dirty.set()

    def __call__(self, event: events.Event) -> None:
        self.transcript(event)
        if isinstance(event, events.Steered):
            self._show_queue()
        self.redraw()

    def steer(self, text: str) -> bool:
        """False if the turn is over."""
        with self._steering:
            if self._steerable:
                self._interloper.send(text)
                self._show_queue()
            return self._steerable

    def _show_queue(self) -> None:
        self.transcript.queued = [Note("queued", text) for text in self._interloper.pending]
        self.redraw()

    def receive(self, message: Json) -> None:
        """A click or a keystroke, from any screen."""
        asking, asked = self.transcript.asking, message.get("question", -1)
        match message.get("type"):
            case "answer":
                answer = Answer(str(message.get("option")), str(message.get("words", "")))
                self._answers.setdefault(asked, replace(answer, code=self._amended.get(asked)))
            case "amend" if asking and asking.id == asked and asked not in self._answers:
                card = self.transcript.card(asking.question.call_id)
                if card and card.call.proposal.amendable:
                    self._amended[asked] = str(message["code"])
                    self.transcript.amend(asking.question.call_id, self._amended[asked])
                    self.redraw()
            case "steer":
                self.steer(str(message["text"]))
            case "stop":
                self._control.stop()

    def _keep_drawing(self) -> None:
        while not self.closed.is_set():
            self._dirty.wait(0.5)  # A screen may also change by the clock.
            self._dirty.clear()
            started = time.monotonic()
            try:
                size = self._draw()
            except Exception:
                return log.exception("Drawing the turn failed; the turn goes on")
            if size:  # Large frames come less often, so that drawing never slows the turn.
                spent = min(time.monotonic() - started, 0.25)
                self.closed.wait(max(FRAME_SECONDS, 4 * spent, size / _CHARACTERS_PER_SECOND))

    def _draw(self) -> int:
        with self._drawing:
            return 0 if self.closed.is_set() else sum(screen.draw() for screen in self._screens)

    def ask(self, question: Question, check: Check) -> Answer | None:
        if not self._watched:
            return None
        self.transcript.ask(question)
        assert self.transcript.asking
        asked = self.transcript.asking.id
        self.redraw()
        try:
            while asked not in self._answers and any(s.has_buttons for s in self._screens):
                time.sleep(POLL_SECONDS / 2)
                check()
            if asked in self._answers:
                return self._answers[asked]
            self.transcript.asking = None  # Buttons would be dead in static output.
            self._draw()
            return ask_by_typing(question)
        finally:
            self.transcript.answered(question)
            self.redraw()

    def finish(self, status: TurnStatus) -> list[str]:
        """Gives the steering that came too late for the model."""
        with self._steering:
            self._steerable = False
            unsent = self._interloper.drain()
        self.transcript.queued = [Note("unsent", text) for text in unsent]
        self.transcript.footer.status = status
        self.transcript.footer.version += 1
        return unsent

    def close(self) -> None:
        self.closed.set()
        self.redraw()
        with self._drawing:
            for screen in self._screens:
                screen.close()

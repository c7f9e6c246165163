"""A running turn in terminal IPython."""

from __future__ import annotations

import os
import sys
from typing import TextIO

from ..agent.approval import Answer, Question
from ..agent.events import Event
from ..agent.listeners import TerminalListener
from ..agent.model import Check
from ..agent.result import TurnStatus
from ..agent.typed_answers import ask_by_typing


class TerminalTurn:
    def __init__(self) -> None:
        # Its own descriptor: while the agent's code runs, the usual one is captured.
        self._own: TextIO | None = None
        if (stdout := sys.__stdout__) and stdout is sys.stdout:
            stdout.flush()
            self._own = os.fdopen(os.dup(1), "w", encoding=stdout.encoding, errors="replace")
        self._listener = TerminalListener(self._own, ending=False)

    def __call__(self, event: Event) -> None:
        self._listener(event)

    def ask(self, question: Question, check: Check) -> Answer | None:
        return ask_by_typing(question) if sys.stdin and sys.stdin.isatty() else None

    def finish(self, status: TurnStatus) -> list[str]:
        return []

    def close(self) -> None:
        if self._own:
            self._own.close()

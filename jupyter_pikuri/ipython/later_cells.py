"""Checking the cells that a replayed turn once added, when they run in their own turn."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..agent.outputs import OutputLog, stream
from ..notebook.capture import display_methods, display_output, replaced
from ..notebook.scratch import drew_since, random_state
from ..replay.digests import source_digest
from ..replay.inputs import Verdict
from ..replay.record import RecordedCall, RecordedTurn
from ..replay.replayer import judge_cell
from .failures import RecordMismatch

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

OnDifference = Callable[[Verdict], RecordMismatch | None]
"""Gives the error with which the cell should fail, if it should."""


@dataclass
class _Expected:
    turn_id: str
    call: RecordedCall
    on_difference: OnDifference
    varies: bool


class LaterCells:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._expected: list[_Expected] = []
        self._watching: _Expected | None = None
        self._stack = ExitStack()

    def expect(self, turn: RecordedTurn, on_difference: OnDifference | None) -> None:
        self._expected = [each for each in self._expected if each.turn_id != turn.id]
        runs = [call for call in turn.calls if call.cell and call.output]
        last_runs = {call.cell: call for call in runs}
        # A cell that ran twice in the turn runs once now, and may rightly leave another state.
        varies = len(last_runs) < len(runs)
        for call in last_runs.values():
            if on_difference and call.source and call.status == "ok":
                self._expected.append(_Expected(turn.id, call, on_difference, varies))

    def note_start(self, source: str, cell_id: str | None) -> None:
        digest = self._expected and source_digest(source)
        same = [each for each in self._expected if each.call.source == digest]
        self._watching = next((each for each in same if cell_id in (None, each.call.cell)), None)
        if not self._watching:
            return
        self._expected.remove(self._watching)
        self._log, self._random_state = OutputLog(), random_state()
        add = self._log.add
        self._tee(sys.stdout, write=lambda text: add(stream(str(text))))
        self._tee(self._shell.display_pub, **display_methods(add))
        self._tee(self._shell.displayhook, write_format_data=lambda d, *_: add(display_output(d)))

    def _tee(self, target: object, **also: Callable[..., object]) -> None:
        def both(first: Callable[..., object], then: Callable[..., object]) -> object:
            return lambda *args, **options: (first(*args, **options), then(*args, **options))[1]

        methods = {name: both(method, getattr(target, name)) for name, method in also.items()}
        self._stack.enter_context(replaced(target, **methods))

    def note_end(self, result: ExecutionResult) -> None:
        watched, self._watching = self._watching, None
        self._stack.close()
        if not watched or not result.success or not result.info:
            return
        varies, source = watched.varies or drew_since(self._random_state), result.info.raw_cell
        verdict = judge_cell(watched.call, self._log.outputs(), source or "", self._shell, varies)
        for later in self._expected:  # It works on what this one left.
            later.varies |= later.turn_id == watched.turn_id and bool(verdict.unverified)
        if (verdict.outdated or verdict.unverified) and (error := watched.on_difference(verdict)):
            result.error_in_exec = error
            self._shell.showtraceback((type(error), error, None))

"""Checking the cells that a replayed turn once added, when they run in their own turn."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..agent.outputs import OutputLog, stream
from ..notebook.capture import display_output, replaced
from ..notebook.scratch import drew_since, random_state
from ..replay.digests import outputs_digest, source_digest
from ..replay.inputs import Verdict
from ..replay.record import RecordedTurn
from ..replay.replayer import judge_cell
from .failures import RecordMismatch

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

OnDifference = Callable[[Verdict], RecordMismatch | None]
"""Gives the error with which the cell should fail, if it should."""


class LaterCells:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._expected: dict[str, tuple[str, OnDifference]] = {}
        self._watching: tuple[str, OnDifference] | None = None
        self._stack = ExitStack()

    def expect(self, turn: RecordedTurn, on_difference: OnDifference | None) -> None:
        last_calls = {call.cell: call for call in turn.calls if call.source}
        for call in last_calls.values():
            self._expected.pop(call.source or "", None)
            if on_difference and call.source and call.output and call.status == "ok":
                self._expected[call.source] = call.output, on_difference

    def note_start(self, source: str) -> None:
        self._watching = self._expected.pop(source_digest(source), None) if self._expected else None
        if not self._watching:
            return
        self._log, self._random_state = OutputLog(), random_state()
        shell: Any = self._shell
        write, publish = sys.stdout.write, shell.display_pub.publish
        write_result = shell.displayhook.write_format_data

        def tee_write(text: str) -> int:
            self._log.add(stream(str(text)))
            return write(text)

        def tee_publish(data: Any, *args: Any, **options: Any) -> None:
            self._log.add(display_output(data))
            publish(data, *args, **options)

        def tee_result(data: Any, *args: Any) -> None:
            self._log.add(display_output(data))
            write_result(data, *args)

        self._stack.enter_context(replaced(shell.display_pub, publish=tee_publish))
        self._stack.enter_context(replaced(shell.displayhook, write_format_data=tee_result))
        self._stack.enter_context(replaced(sys.stdout, write=tee_write))

    def note_end(self, result: ExecutionResult) -> None:
        watching, self._watching = self._watching, None
        self._stack.close()
        if not watching or not result.success or not result.info:
            return
        (recorded, on_difference), verdict = watching, Verdict()
        now, drew = outputs_digest(self._log.outputs()), drew_since(self._random_state)
        judge_cell(recorded, now, result.info.raw_cell or "", drew, verdict)
        if (verdict.outdated or verdict.unverified) and (error := on_difference(verdict)):
            result.error_in_exec = error
            self._shell.showtraceback((type(error), error, None))

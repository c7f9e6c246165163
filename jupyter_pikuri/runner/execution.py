"""Running one notebook from top to bottom."""

from __future__ import annotations

import asyncio
import atexit
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import nbformat
from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

from ..agent.events import Event
from ..agent.text import as_displayed, clip, one_line
from ..notebook.outline import AGENT_CELL
from ..replay.files import notebook_id
from ..replay.record import ASK_NEXT_TIME, Record
from .document import Document, error_of
from .frontend import Frontend
from .notebooks import to_text
from .outcomes import CellReport, Exit, Job, Outcome, TurnReport

_GRACE_SECONDS = 5
_POLL_SECONDS = 0.05
Report = Callable[[Event | str], None]
"""Takes a turn's event, or a line on the cell that is starting."""


class Stop(Protocol):
    def is_set(self) -> bool: ...


class _Ended(Exception):
    def __init__(self, exit: Exit, problem: str) -> None:
        self.exit, self.problem = exit, problem


def run_job(job: Job, stop: Stop, report: Report = lambda item: None) -> Outcome:
    """Call it on a worker thread: on the main one, nbclient takes over the signals."""
    started = time.monotonic()
    outcome = asyncio.run(_Run(job, stop, report).run())
    spent, marked = outcome.usage, set[str]()
    earlier_turns: list[TurnReport] = []
    # A cell that a turn added shows a difference only after that turn is over.
    while outcome.notebook and (found := _newly_outdated(outcome) - marked):
        marked |= found
        earlier_turns += [turn for turn in outcome.turns if turn.state == "live"]
        report("Starting over, to ask the model again.")
        budget = job.budget and job.budget - (spent.cost or 0)
        again = replace(job, notebook=outcome.notebook, record=outcome.record, budget=budget)
        outcome = asyncio.run(_Run(again, stop, report).run())
        spent += outcome.usage
    outcome.turns[:0], outcome.seconds = earlier_turns, time.monotonic() - started
    return outcome


def _newly_outdated(outcome: Outcome) -> set[str]:
    """The cells whose turn `refresh` has marked to be asked again."""
    if outcome.exit != Exit.RECORD or not outcome.record:
        return set()
    replayed = {
        turn.record_id for turn in outcome.turns if turn.result and turn.result.status == "done"
    }
    turns = Record.loads(outcome.record.encode(), "The record").turns
    return {turn.cell for turn in turns if turn.previous == ASK_NEXT_TIME and turn.id in replayed}


def _kernel_options(job: Job) -> dict[str, Any]:
    options: dict[str, Any] = {"kernel_name": job.kernel} if job.kernel else {}
    if job.gateway:
        from jupyter_server.gateway.gateway_client import GatewayClient
        from jupyter_server.gateway.managers import GatewayKernelManager

        GatewayClient.instance().url = job.gateway
        return {**options, "kernel_manager_class": GatewayKernelManager}
    folder = {"path": str(job.path.parent)} if job.path.parent.is_dir() else {}
    return {**options, "resources": {"metadata": folder}}


class _Run:
    def __init__(self, job: Job, stop: Stop, report: Report) -> None:
        self._job, self._stop, self._report = job, stop, report
        self._document = Document(nbformat.v4.reads(job.notebook), job.record)
        self._frontend = Frontend(job, self._document, report, **_kernel_options(job))
        self._outcome = Outcome(job.name)

    async def run(self) -> Outcome:
        outcome, frontend = self._outcome, self._frontend
        try:
            self._check_stop()
            async with frontend.async_setup_kernel():
                await frontend.note_language()
                await self._run_cells()
        except _Ended as ended:
            outcome.exit, outcome.problem = ended.exit, ended.problem
        except NoSuchKernel as error:
            known = ", ".join(sorted(KernelSpecManager().find_kernel_specs())) or "none"
            cause = f"There is no kernel named {error.name} here."
            outcome.exit, outcome.problem = (
                Exit.USAGE,
                f"{cause} Use --kernel with one of: {known}.",
            )
        except Exception as error:
            outcome.exit, outcome.problem = Exit.FAILED, f"The kernel could not be used: {error}"
        atexit.unregister(
            frontend._cleanup_kernel
        )  # nbclient leaves it if the kernel never started.
        outcome.turns = list(frontend.turns.values())
        if outcome.cells or outcome.exit == Exit.PASSED:
            frontend.set_widgets_metadata()
            outcome.notebook, outcome.record = to_text(self._document.notebook), self._record()
        return outcome

    def _record(self) -> str | None:
        """Only a complete run knows which turns have no cell any more."""
        outcome, text = self._outcome, self._document.record
        if text is None:
            return None
        record, cells = Record.loads(text.encode(), "The record"), self._document.notebook.cells
        before = record.dumps() if text == self._job.record else None
        record.notebook = notebook_id(self._document.notebook.metadata)
        if outcome.exit == Exit.PASSED:
            used = {turn.record_id for turn in outcome.turns}
            # A cell that asked nothing this time, being skipped or conditional, keeps its turns.
            silent = {cell.id for cell in cells} - {turn.cell_id for turn in outcome.turns}
            record.turns = [t for t in record.turns if t.id in used or t.cell in silent]
        return text if record.dumps() == before else record.dumps()

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise _Ended(Exit.INTERRUPTED, "Interrupted.")

    async def _run_cells(self) -> None:
        cells, loaded, at = self._document.notebook.cells, False, 0
        for cell in cells:  # If the run stops short, no old answer may be left saying "current".
            if cell.cell_type == "code" and AGENT_CELL.search(cell.source):
                cell.outputs, cell.execution_count = [], None
        while at < len(cells):
            cell = cells[at]
            self._check_stop()
            if cell.cell_type == "code" and cell.source.strip():
                if not loaded and (
                    AGENT_CELL.search(cell.source) or "jupyter_pikuri" in cell.source
                ):
                    if not await self._frontend.load_extension():
                        cause = "The kernel cannot load jupyter_pikuri."
                        raise _Ended(
                            Exit.FAILED, f"{cause} Install it in the kernel's environment."
                        )
                    loaded = True
                await self._run_cell(cell, f"cell {at + 1}: {one_line(cell.source, 60)}")
            position = self._document.position(cell.id)
            at = at if position is None else position + 1

    async def _run_cell(self, cell: NotebookNode, label: str) -> None:
        document, report = self._document, CellReport(label, 0)
        self._outcome.cells.append(report)
        started = time.monotonic()
        try:
            if cell.id not in document.ran:
                self._report(label)
                await self._execute(cell)
            elif error_of(cell):
                raise _Ended(Exit.FAILED, _failure(cell))
        except _Ended as ended:
            report.problem = ended.problem
            raise _Ended(ended.exit, f"In {label}\n{ended.problem}") from None
        finally:
            report.seconds = time.monotonic() - started

    async def _execute(self, cell: NotebookNode) -> None:
        limit = self._job.timeout or math.inf
        deadline = time.monotonic() + limit
        running = asyncio.ensure_future(self._frontend.run(cell))
        while not running.done() and time.monotonic() < deadline and not self._stop.is_set():
            await asyncio.wait([running], timeout=_POLL_SECONDS)
        if not running.done():
            await self._interrupt(running)
            self._check_stop()
            raise _Ended(Exit.FAILED, f"It ran for over {limit:g} s. Raise --timeout.")
        try:
            running.result()
        except DeadKernelError:
            raise _Ended(Exit.FAILED, "The kernel died.") from None
        except CellExecutionError as error:
            exit = Exit.RECORD if error.ename == "RecordMismatch" else Exit.FAILED
            raise _Ended(exit, _failure(cell) or f"{error.ename}: {error.evalue}") from None

    async def _interrupt(self, running: asyncio.Future[None]) -> None:
        manager: Any = self._frontend.km
        await manager.interrupt_kernel()
        await asyncio.wait([running], timeout=_GRACE_SECONDS)
        if running.cancel():
            self._frontend.shutdown_kernel = "immediate"
        await asyncio.gather(running, return_exceptions=True)


def _failure(cell: NotebookNode) -> str:
    errors = [output for output in cell.outputs if output.output_type == "error"]
    return clip(as_displayed("\n".join(errors[-1].traceback)), 30, 4000) if errors else ""

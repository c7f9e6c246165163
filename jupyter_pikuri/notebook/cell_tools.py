"""The notebook's real cells as tools."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from ..agent.configurator import Configurator, Extension
from ..agent.events import Changed, Event, ToolOutput
from ..agent.model import Json
from ..agent.outputs import Output, note
from ..agent.tool import Proposal, Tool, ToolContext, ToolError, ToolResult
from . import undo
from .cell_writer import CellWriter
from .context import NotebookContext
from .dependents import later_users
from .outline import AGENT_CELL, brief, fenced, heading
from .protocol import Cell, Conflict, NoAnswer, Notebook, Place, find_cell, shown_id
from .results import as_result
from .tools import CODE, KernelTools

if TYPE_CHECKING:
    from ..agent.core import Agent

_PAGE = 100
_ANCHORS = 20


class CellTools(Extension):
    def __init__(
        self, notebook: Notebook, place: Place, context: NotebookContext, kernel: KernelTools
    ) -> None:
        self._notebook, self._place = notebook, place
        self._context, self._kernel = context, kernel
        self._anchors = [place.cell_id] if place.cell_id else []
        self._ran: set[str] = set()
        self._writer: CellWriter | None = None
        # What the user was shown to approve: the call acts on this, or not at all.
        self._target = Cell("", "", "")

    def configure(self, c: Configurator) -> None:
        c.add_tools(
            Tool(function, read_only=True) for function in (self.list_cells, self.read_cell)
        )
        c.add_tool(Tool(self.insert_cell, grant=CODE, propose=self._propose_insert))
        c.add_tool(Tool(self.edit_cell, grant=CODE, propose=self._propose_edit))
        c.add_tool(Tool(self.delete_cell, grant=CODE, propose=self._propose_delete))
        c.add_tool(Tool(self.run_cell, grant=CODE, propose=self._propose_run))
        c.add_listener(self._forward_output)

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def _forward_output(self, event: Event) -> None:
        if self._writer and isinstance(event, ToolOutput):
            self._writer.add(event.output)

    def list_cells(self, containing: str = "", start: int = 1) -> ToolResult:
        """List cells by id and first words, from position `start`, optionally only those
        containing some text."""
        cells = list(enumerate(self._notebook.cells()))[max(start - 1, 0) :]
        found = [(at, cell) for at, cell in cells if containing.lower() in cell.source.lower()]
        for _, cell in found[:_PAGE]:
            self._context.cells.sources.setdefault(cell.id, cell.source)
        more = (
            [f"{len(found) - _PAGE:,} more from start={found[_PAGE][0] + 1}"]
            if found[_PAGE:]
            else []
        )
        listed = "\n".join([*(brief(cell, at) for at, cell in found[:_PAGE]), *more])
        return ToolResult.shareable(listed or "No such cells.")

    def read_cell(self, id: str) -> ToolResult:
        """A cell's source and saved outputs."""
        cells = self._notebook.cells()
        at = find_cell(cells, id)
        whole = self._notebook.read(cells[at].id)
        self._context.cells.saw(whole["id"], whole["source"])
        result = as_result(whole.get("outputs", []), [])
        source = f"{heading(cells[at], at)}:\n{fenced(whole['source'])}\n"
        return ToolResult(
            source + result.text, result.images, without_values=f"{source}{result.without_values}"
        )

    def _aim_at(self, name: str) -> Cell:
        cells = self._notebook.cells()
        cell = self._target = cells[find_cell(cells, name)]
        if self._place.is_prompt and cell.id == self._place.cell_id:
            raise ToolError("That cell is the running prompt. Leave it as it is.")
        if self._context.cells.sources.get(cell.id, cell.source) != cell.source:
            raise self._refusal(cell.source, "The user changed this cell since you saw it.")
        return cell

    def _refusal(self, source: str, cause: str) -> ToolError:
        self._context.cells.saw(self._target.id, source)
        return ToolError(f"{cause} Nothing was done. It now reads:\n{fenced(source)}")

    def _proposal(self, source: str, question: str, runs: bool, **more: object) -> Proposal:
        if runs and AGENT_CELL.search(source):
            raise ToolError("A cell that calls the agent cannot be run from a tool.")
        language = "python" if self._target.type == "code" else self._target.type
        proposal = Proposal(source, language, cell_id=self._target.id, question=question)
        return replace(proposal, **more)  # type: ignore[arg-type]

    def _propose_insert(self, arguments: Json) -> Proposal:
        self._after = self._anchors
        if arguments["after"]:
            cells = self._notebook.cells()
            at = find_cell(cells, arguments["after"])
            self._after = [cell.id for cell in cells[max(0, at - _ANCHORS) : at + 1][::-1]]
        self._target = Cell(uuid.uuid4().hex[:8], arguments["cell_type"], "")
        runs = arguments["run"] and arguments["cell_type"] == "code"
        question = "Add this cell and run it?" if runs else "Add this cell?"
        return self._proposal(arguments["source"], question, runs, amendable=True)

    def insert_cell(
        self,
        source: str,
        context: ToolContext,
        cell_type: Literal["code", "markdown"] = "code",
        after: str | None = None,
        run: bool = True,
    ) -> ToolResult:
        """Add a cell, below the cell whose id is `after`, or by default below the prompt and your
        earlier ones. Gives its id and outputs."""
        source = context.as_allowed(source)
        cell_id = self._target.id
        cell: Json = {"id": cell_id, "cell_type": cell_type, "source": source, "metadata": {}}
        if cell_type == "code":
            cell |= {"metadata": {"trusted": True}, "outputs": [], "execution_count": None}
        with self._change(undo.inserted(cell_id, source)):
            self._notebook.insert(cell, self._after)
        self._context.cells.saw(cell_id, source)
        if not after or self._after[0] in self._anchors[:1]:
            self._anchors = [cell_id, *self._anchors]
        return self._then_run(source, run, context, f"Added cell {cell_id}")

    def _edited_source(self, old: str, new: str) -> str:
        source = self._target.source
        matches = source.count(old) if old or not source else 0
        if matches > 1:
            raise ToolError(
                f"old_string occurs {matches} times. Include more of what is around it."
            )
        if not matches:
            raise self._refusal(source, "old_string is not in the cell.")
        return source.replace(old, new, 1)

    def _propose_edit(self, arguments: Json) -> Proposal:
        cell = self._aim_at(arguments["id"])
        source = self._edited_source(arguments["old_string"], arguments["new_string"])
        runs = arguments["run"] and cell.type == "code"
        question = "Make this edit and run the cell?" if runs else "Make this edit?"
        return self._proposal(source, question, runs, before=cell.source, amendable=True)

    def edit_cell(
        self, id: str, old_string: str, new_string: str, context: ToolContext, run: bool = True
    ) -> ToolResult:
        """Replace the one exact occurrence of old_string in a cell, and run it. Gives outputs."""
        cell, source = self._target, context.amended
        source = self._edited_source(old_string, new_string) if source is None else source
        with self._change(undo.edited(self._notebook.read(cell.id), source)):
            self._notebook.replace(cell.id, cell.source, source)
        self._context.cells.saw(cell.id, source)
        cells, done = self._notebook.cells(), f"Edited cell {shown_id(cell.id)}"
        return self._then_run(source, run, context, done, self._later_users(cells, source), cells)

    def _propose_delete(self, arguments: Json) -> Proposal:
        before = self._aim_at(arguments["id"]).source
        return self._proposal("", "Delete this cell?", runs=False, before=before)

    def delete_cell(self, id: str) -> ToolResult:
        """Delete a cell. Its variables stay in the kernel."""
        cell, cells = self._target, self._notebook.cells()
        at = find_cell(cells, cell.id)
        after = [above.id for above in cells[max(0, at - _ANCHORS) : at][::-1]] or None
        with self._change(undo.deleted(self._notebook.read(cell.id), after)):
            self._notebook.delete(cell.id, cell.source)
        self._context.cells.shown.pop(cell.id, None)
        return _noted(f"Deleted cell {shown_id(cell.id)}.", self._later_users(cells))

    def _propose_run(self, arguments: Json) -> Proposal:
        cell = self._aim_at(arguments["id"])
        if cell.type != "code":
            raise ToolError(f"That is a {cell.type} cell. Only code cells run.")
        return self._proposal(cell.source, "Run this cell?", runs=True)

    def run_cell(self, id: str, context: ToolContext) -> ToolResult:
        """Run a cell as it is. Gives its outputs."""
        cell = self._target
        if (source := self._notebook.read(cell.id)["source"]) != cell.source:
            raise self._refusal(source, "The user changed this cell meanwhile.")
        return self._then_run(source, True, context, f"Ran cell {shown_id(cell.id)}")

    @contextmanager
    def _change(self, change: Json) -> Iterator[None]:
        """Undo only takes back what it finds, so a change with an unknown outcome counts too."""
        counts = True
        try:
            yield
        except Conflict as conflict:
            counts = False
            raise self._refusal(conflict.source, "The user changed this cell meanwhile.") from None
        except ToolError as error:
            counts = isinstance(error, NoAnswer)
            raise
        finally:
            if counts:
                self._agent.emit(Changed(self._agent.id, change))

    def _later_users(self, cells: list[Cell], *sources: str) -> str:
        at = next((at for at, cell in enumerate(cells) if cell.id == self._target.id), None)
        if at is None or self._target.type != "code":
            return ""
        transform = self._kernel.shell.input_transformer_manager.transform_cell
        return later_users([self._target.source, *sources], cells, at, transform)

    def _is_next(self, cell_id: str, cells: list[Cell] | None) -> bool:
        """Whether every code cell between the prompt and this one has run in this turn."""
        cells = (cells or self._notebook.cells()) if self._place.is_prompt else []
        ids = [cell.id for cell in cells if cell.type == "code" and cell.source.strip()]
        below = ids[ids.index(self._place.cell_id) + 1 :] if self._place.cell_id in ids else []
        if is_next := cell_id in below and self._ran.issuperset(below[: below.index(cell_id)]):
            self._ran.add(cell_id)
        return is_next

    def _then_run(
        self,
        source: str,
        run: bool,
        context: ToolContext,
        done: str,
        users: str = "",
        cells: list[Cell] | None = None,
    ) -> ToolResult:
        cell = self._target
        if not run or cell.type != "code" or not source.strip():
            return _noted(f"{done}, without running it.", users)
        in_turn, count = self._is_next(cell.id, cells), self._kernel.shell.execution_count
        writer = self._writer = CellWriter(self._notebook, cell.id, count, in_turn)
        try:
            result = self._kernel.run_as_cell(source, context, [done, users], cell.id)
        except BaseException:
            context.flush()
            writer.finish(wait=False)
            raise
        finally:
            self._writer = None
        if in_turn and not any(output["output_type"] == "error" for output in result.outputs or ()):
            self._notebook.settle(cell.id)
        try:
            writer.finish(wait=True)
        except ToolError as error:
            text = f"{result.text}\n[It ran, but the cell may not show its outputs. {error}]"
            result = replace(result, text=text, is_error=True)
        return replace(result, outputs=[*(result.outputs or ()), *_for_user(users)])


def _for_user(users: str) -> list[Output]:
    return [note(re.sub(r"\[\S+\] ", "", users))] if users else []  # People do not see ids.


def _noted(text: str, users: str) -> ToolResult:
    return ToolResult.shareable(f"{text} {users}".strip(), outputs=_for_user(users))

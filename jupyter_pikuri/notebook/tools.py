"""The tools that work in any kernel: scratch code, inspection and inline cells."""

from __future__ import annotations

import builtins
import pickle
import re
import types
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from ..agent.configurator import Configurator, Extension
from ..agent.events import Event, TurnFinished
from ..agent.model import Json
from ..agent.outputs import needs_real_cell, note
from ..agent.tool import Proposal, Tool, ToolContext, ToolError, ToolResult
from .context import NotebookContext
from .execution import CommandFailed, run_code
from .inline import InlineCell
from .inspection import DETAILED_COLUMNS, details
from .results import as_result
from .scratch import Scratch
from .summaries import summarize
from .variables import secret_values

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

CODE = "code and cells"
_NEEDS_CELL = (
    "An interactive output cannot show inline. %agent keep makes a real cell that shows it."
)
_RUN_IT = "Run this in your kernel?"


def _remedy(error: BaseException | None) -> str:
    if isinstance(error, ModuleNotFoundError):
        return "To install a package, use insert_cell with `%pip install PACKAGE`."
    if isinstance(error, CommandFailed):
        return str(error)
    if isinstance(error, pickle.PicklingError):
        return "Other processes cannot use a function from scratch. Define it in a cell."
    if isinstance(error, RuntimeError) and re.search("different (event )?loop", str(error)):
        return (
            "That object belongs to the event loop of the user's own cells, which is paused. "
            "Add the cell with run=false for the user to run."
        )
    return ""


class KernelTools(Extension):
    def __init__(
        self,
        shell: InteractiveShell,
        context: NotebookContext,
        on_inline_cell: Callable[[InlineCell], object] | None,
    ) -> None:
        """Without `on_inline_cell`, the notebook has real cells and another `insert_cell`."""
        self.shell = shell
        self._context = context
        self._on_inline_cell = on_inline_cell
        self.scratch = Scratch(shell)

    def configure(self, c: Configurator) -> None:
        c.add_tool(Tool(self.run_python, grant=CODE, propose=self._propose_scratch))
        c.add_tool(Tool(self.inspect, read_only=True))
        if self._on_inline_cell:
            c.add_tool(Tool(self.insert_cell, grant=CODE, propose=self._propose_cell))
        c.add_secrets(self.secrets)
        c.add_listener(self._end_scratch)

    def secrets(self) -> Iterator[str]:
        return secret_values(self.shell.user_ns | self.scratch.own)

    def _end_scratch(self, event: Event) -> None:
        if isinstance(event, TurnFinished):
            self.scratch.clear()

    def _propose_scratch(self, arguments: Json) -> Proposal:
        self.scratch.check(arguments["code"])
        return Proposal(arguments["code"], question=_RUN_IT, amendable=True)

    def _propose_cell(self, arguments: Json) -> Proposal:
        is_code = arguments["cell_type"] == "code"
        language = "python" if is_code else "markdown"
        harmless = not (is_code and arguments["run"])
        return Proposal(
            arguments["source"], language, True, question=_RUN_IT, amendable=True, harmless=harmless
        )

    def run_python(self, code: str, context: ToolContext) -> ToolResult:
        """Run scratch Python on the user's live variables, to look or to compute an answer.
        Gives prints, the last expression and plots. Names it binds last only for this turn."""
        code = context.as_allowed(code)
        with self.scratch.entered(code) as bound:
            error = run_code(self.shell, code, context.show)
        context.check()  # The code may have swallowed an interrupt.
        context.flush()
        own = self.scratch.own
        names = [n for n in bound if n[0] != "_" and type(own[n]) is not types.ModuleType]
        scratch_only = (
            f"Scratch only, not in the notebook: {', '.join(names[:20])}" if names else ""
        )
        copies = ", ".join(self.scratch.changed_copies(code))
        unchanged = copies and f"Only scratch's copy of {copies} changed, not the user's."
        notes = [scratch_only, unchanged, _remedy(error)]
        return as_result(context.log.outputs(), notes, bool(error))

    def inspect(self, name: str) -> ToolResult:
        """A variable's full schema and first values. Takes a bare name, not an expression."""
        name = name.strip().removeprefix("@")
        if not name.isidentifier():
            raise ToolError(f"{name!r} is not a name. For an expression, use run_python.")
        for namespace in (self.scratch.own, self.shell.user_ns, vars(builtins)):
            if name in namespace:
                schema = summarize(namespace[name], DETAILED_COLUMNS)
                return ToolResult(details(namespace[name]), without_values=schema)
        raise ToolError(f"There is no variable named {name}.")

    def insert_cell(
        self,
        source: str,
        context: ToolContext,
        cell_type: Literal["code", "markdown"] = "code",
        run: bool = True,
    ) -> ToolResult:
        """Add a cell whose effects last, and run it in the user's namespace. Gives its outputs."""
        assert self._on_inline_cell
        source = context.as_allowed(source)
        where = "This frontend cannot add cells, so the user sees it inline in your answer."
        if cell_type != "code" or not run:
            self._on_inline_cell(InlineCell(source, cell_type, ran=False))
            return ToolResult.shareable(f"Not run. {where}", outputs=[])
        result = self.run_as_cell(source, context, [where])
        bundles = [output.get("data", {}) for output in result.outputs or ()]
        drew = any(str(data.get("text/plain")).startswith("<Figure") for data in bundles)
        self._on_inline_cell(InlineCell(source, cell_type, True, result.is_error, drew))
        if any(needs_real_cell(data) for data in bundles):
            outputs = [*(result.outputs or ()), note(_NEEDS_CELL)]
            return replace(result, text=f"{result.text}\n[{_NEEDS_CELL}]", outputs=outputs)
        return result

    def run_as_cell(
        self, source: str, context: ToolContext, notes: list[str], cell_id: str | None = None
    ) -> ToolResult:
        try:
            error = run_code(self.shell, source, context.show, cell_id)
        finally:
            self.scratch.give_way(source)
        context.check()  # The code may have swallowed an interrupt.
        context.flush()
        if isinstance(error, NameError) and error.name in self.scratch.own:
            notes = [*notes, f"`{error.name}` exists only in scratch. A cell must define it."]
        result = as_result(context.log.outputs(), [*notes, _remedy(error)], bool(error))
        variables = self._context.changed_variables(source)
        now = variables and f"\nVariables now:\n{variables}"
        return replace(
            result, text=result.text + now, without_values=f"{result.without_values}{now}"
        )

"""What a frontend that holds a notebook can do for the agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from ..agent.model import Json
from ..agent.outputs import Output
from ..agent.tool import ToolError

_SHORT_ID = 8


@dataclass(frozen=True)
class Cell:
    id: str
    type: str
    source: str
    count: int | None = None
    error: str = ""
    """The error among its outputs, if there is one."""


@dataclass(frozen=True)
class Place:
    """Where in the notebook a turn was asked for."""

    cell_id: str | None = None
    """The prompt's cell, or from the sidebar the active one."""
    is_prompt: bool = True
    selection: str = ""


class CellMissing(ToolError):
    pass


class Conflict(ToolError):
    """The cell no longer holds the source that the change was made for."""

    def __init__(self, source: str) -> None:
        super().__init__("The cell changed.")
        self.source = source


class NoAnswer(ToolError):
    """The frontend did not acknowledge a request, so its outcome is unknown."""


class Notebook(Protocol):
    """Cells are named by id. Repeating a change that was already made does nothing."""

    def cells(self) -> list[Cell]: ...

    def read(self, cell_id: str) -> Json:
        """The whole cell, in nbformat."""

    def insert(self, cell: Json, after: list[str] | None) -> None:
        """Below the first of `after` that exists, else at the end. None is the top."""

    def replace(self, cell_id: str, expected: str, source: str) -> None: ...

    def delete(self, cell_id: str, expected: str) -> None: ...

    def show(self, cell_id: str, update: OutputUpdate, wait: bool) -> bool:
        """False if it was waited for and an earlier update had been lost."""

    def settle(self, cell_id: str) -> None:
        """The cell has just run well, so a run of it that is already queued should not."""


@dataclass(frozen=True)
class OutputUpdate:
    number: int
    """0 replaces the cell's outputs. Each later one adds to those of the one before."""
    outputs: list[Output]
    count: int | None
    running: bool = False
    trusted: bool = True
    in_turn: bool = False
    """It is the next cell that a run from the top would reach."""


def shown_id(cell_id: str) -> str:
    """JupyterLab's ids are UUIDs, whose start is as good as the whole and costs a fifth."""
    is_random = len(cell_id) == 36 and cell_id[_SHORT_ID] == "-"
    return cell_id[:_SHORT_ID] if is_random else cell_id


def find_cell(cells: list[Cell], name: str) -> int:
    name = name.strip().removeprefix("@").removeprefix("cell:")
    found = [at for at, cell in enumerate(cells) if cell.id == name]
    found = found or [at for at, cell in enumerate(cells) if shown_id(cell.id) == name]
    if not found:
        raise CellMissing(f"There is no cell {name!r}. Use an id from list_cells.")
    if len(found) > 1:
        ids = ", ".join(cells[at].id for at in found[:5])
        raise ToolError(f"Several cells match {name!r}. Use one of: {ids}.")
    return found[0]

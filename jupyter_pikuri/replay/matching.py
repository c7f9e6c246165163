"""Which recorded turn belongs to which cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..notebook.protocol import Cell
from .digests import source_digest
from .record import Record, RecordedTurn


def find_turn(record: Record, asked: RecordedTurn) -> RecordedTurn | None:
    def identity(turn: RecordedTurn) -> tuple[object, ...]:
        return turn.cell, _plain(turn.prompt), turn.flags, turn.repeat

    in_cell = (turn for turn in record.turns if turn.cell == asked.cell)
    return next((turn for turn in in_cell if identity(turn) == identity(asked)), None)


def _plain(prompt: str) -> str:
    return prompt.replace("\r\n", "\n").strip()


def turn_above(record: Record, asked: RecordedTurn, cells: Sequence[Cell]) -> RecordedTurn | None:
    """The nearest turn of the same conversation in a cell above."""
    by_cell: dict[str, RecordedTurn] = {}
    for turn in record.turns:
        if turn.conversation == asked.conversation:
            by_cell[turn.cell] = turn
    ids = [cell.id for cell in cells]
    above = ids[: ids.index(asked.cell)] if asked.cell in ids else ids
    return next((by_cell[cell_id] for cell_id in reversed(above) if cell_id in by_cell), None)


def relink(record: Record, cells: Sequence[Cell]) -> None:
    """Give turns whose cell lost its id to the cells that now have their source, in order."""
    known = {cell.id for cell in cells}
    taken = {turn.cell for turn in record.turns}
    moved: dict[str, str] = {}
    for turn in record.turns:
        if turn.cell not in known and turn.cell not in moved:
            free = (cell for cell in cells if cell.id not in taken and cell.type == "code")
            if home := next((c for c in free if source_digest(c.source) == turn.cell_source), None):
                moved[turn.cell] = home.id
                taken.add(home.id)
    if moved:
        record.turns = [replace(t, cell=moved.get(t.cell, t.cell)) for t in record.turns]

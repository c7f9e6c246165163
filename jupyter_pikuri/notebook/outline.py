"""The notebook's cells as the model is told of them: bounded, and later only what changed."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..agent.text import clip, count, one_line
from .protocol import Cell, Place, shown_id

AGENT_CELL = re.compile(r"\A(?:[ \t]*(?:#.*)?\n)*[ \t]*%%agent\b|^[ \t]*%agent\b", re.M)
_SOURCE_CHARACTERS = 6000
_WITH_SOURCE = 12
_LISTED = 50


def heading(cell: Cell, position: int) -> str:
    facts = [f"[{shown_id(cell.id)}] #{position + 1}", "" if cell.type == "code" else cell.type]
    if cell.type == "code" and cell.source.strip():
        facts.append("failed" if cell.error else "" if cell.count else "not run")
    return " ".join(filter(None, facts))


def brief(cell: Cell, position: int) -> str:
    return f"{heading(cell, position)}: {one_line(cell.source, 70) or '(empty)'}"


def fenced(source: str) -> str:
    longest = max(map(len, re.findall("`{3,}", source)), default=2)
    return f"{'`' * (longest + 1)}\n{source}\n{'`' * (longest + 1)}"


@dataclass
class KnownCells:
    sources: dict[str, str] = field(default_factory=dict)
    """Each cell as it was when the model last heard of the notebook, or of that cell."""
    shown: dict[str, bool] = field(default_factory=dict)
    """The cells that the model was told of, and whether with their source."""

    def saw(self, cell_id: str, source: str) -> None:
        self.sources[cell_id], self.shown[cell_id] = source, True

    def changes(self, cells: list[Cell], place: Place, wanted: set[str]) -> str:
        """`wanted` cells come with their source, wherever they are."""
        positions = {cell.id: at for at, cell in enumerate(cells)}
        here = positions.get(place.cell_id or "", len(cells))
        # Cells above the prompt made the state that it is about, so they count as nearer.
        nearest = sorted(range(len(cells)), key=lambda at: max(here - at, 3 * (at - here)))
        stale = {c.id for c in cells if c.id in self.shown and self.sources.get(c.id) != c.source}
        urgent = wanted | {cell_id for cell_id in stale if self.shown[cell_id]}
        always = urgent | stale
        rank = {at: order for order, at in enumerate(nearest)}
        chosen = [at for at in nearest if rank[at] < _LISTED or cells[at].id in always]
        chosen.sort(key=lambda at: (cells[at].id not in wanted, cells[at].id not in urgent))
        lines, room = {}, _SOURCE_CHARACTERS
        for at in chosen[: 2 * _LISTED]:
            cell = cells[at]
            if place.is_prompt and at == here:
                continue
            told = None if cell.id in stale or cell.id in wanted else self.shown.get(cell.id)
            source = clip(cell.source, *((200, 6000) if cell.id in urgent else (40, 1500)))
            near = rank[at] < _WITH_SOURCE and source.strip() and not AGENT_CELL.search(source)
            whole = cell.id in wanted or bool((cell.id in urgent or near) and len(source) <= room)
            if told or (told is False and not whole):
                continue
            self.shown[cell.id] = whole
            room -= len(source) * whole
            lines[at] = f"{heading(cell, at)}:\n{fenced(source)}" if whole else brief(cell, at)
        removed = [shown_id(cell_id) for cell_id in self.shown if cell_id not in positions]
        first = not self.sources
        # A changed cell that did not fit keeps its old text here, so an edit to it is refused.
        untold = stale - {cells[at].id for at in lines}
        self.sources = {c.id: self.sources[c.id] if c.id in untold else c.source for c in cells}
        self.shown = {key: whole for key, whole in self.shown.items() if key in positions}
        title = f"The notebook has {count(len(cells), 'cell')}" if first else "New or changed cells"
        parts = [f"{title}:", *(lines[at] for at in sorted(lines))] if lines else []
        if removed:
            parts.append(f"Removed cells: {', '.join(removed[:_LISTED])}")
        if here < len(cells):
            role = "This prompt is" if place.is_prompt else "The user's active cell is"
            parts.append(f"{role} [{shown_id(cells[here].id)}] #{here + 1}.")
        return "\n".join(parts)

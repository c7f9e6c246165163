"""Cells that ran inside a turn, where the frontend could not add real ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent

_END_FIGURE = "import matplotlib.pyplot as plt\nplt.show()"


@dataclass(frozen=True)
class InlineCell:
    source: str
    cell_type: str = "code"
    ran: bool = True
    failed: bool = False
    drew: bool = False


def as_one_cell(cells: Sequence[InlineCell]) -> str:
    """Source that does what the cells did. Those that did not run, or failed, become comments."""
    parts = []
    for cell in cells:
        first, _, body = cell.source.lstrip().partition("\n")
        if cell.failed or not cell.ran:
            label = (
                "This failed:\n"
                if cell.failed
                else ("Not run:\n" if cell.cell_type == "code" else "")
            )
            parts.append(indent(label + cell.source, "# "))
        elif first.startswith("%%") and len(cells) > 1:
            magic, _, line = first[2:].partition(" ")
            parts.append(f"get_ipython().run_cell_magic({magic!r}, {line!r}, {body!r})")
        else:
            parts.append(cell.source)
        if cell.drew and cell is not cells[-1]:
            parts[-1] += f"\n{_END_FIGURE}"
    return "\n\n".join(parts)

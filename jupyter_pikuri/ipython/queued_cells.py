"""Run All sends every cell's source at once. What the agent changed since must not run as sent."""

from __future__ import annotations

from typing import Any

from .kernel import current_request


class QueuedCells:
    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._superseded: dict[str, tuple[str, float]] = {}

    def supersede(self, cell_id: str, source: str, when: float) -> None:
        """`when` is by the frontend's clock, like the dates on its requests."""
        self._superseded[cell_id] = source, when

    def transform(self, lines: list[str]) -> list[str]:
        """An input transformer."""
        if not self._superseded:
            return lines
        request = current_request(self._kernel)
        source, when = self._superseded.get(request.cell_id or "", ("", 0))
        # Magics put other text through the transformers while the cell runs.
        if request.sent_at < when and "".join(lines).rstrip() == request.code.rstrip():
            return f"{source}\n".splitlines(keepends=True)
        return lines

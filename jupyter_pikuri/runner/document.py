"""The notebook protocol, served from a notebook in memory."""

from __future__ import annotations

from typing import Any

import nbformat
from nbformat import NotebookNode

from ..agent.model import Json


class _Missing(Exception):
    pass


class Document:
    """Each public method answers the request of its name, as `labextension/src/cells.ts` does."""

    def __init__(self, notebook: NotebookNode, record: str | None) -> None:
        self.notebook, self.record = notebook, record
        self.ran: set[str] = set()
        """The cells that the agent has run as they now read, and in their turn."""
        self._replies: dict[str, Json] = {}

    def serve(self, request: Json) -> Json:
        if request["id"] not in self._replies:  # The kernel repeats a request that took long.
            try:
                self._replies = {
                    request["id"]: getattr(self, request["method"])(**request["params"])
                }
            except _Missing:
                self._replies = {request["id"]: {"missing": True}}
        return self._replies[request["id"]]

    def position(self, cell_id: str) -> int | None:
        return next((at for at, cell in enumerate(self.notebook.cells) if cell.id == cell_id), None)

    def _cell(self, cell_id: str) -> Any:
        if (at := self.position(cell_id)) is None:
            raise _Missing
        return self.notebook.cells[at]

    def attach(self, notebook: str) -> Json:
        self.notebook.metadata.setdefault("pikuri", NotebookNode())["id"] = notebook
        return self.cells()

    def cells(self) -> Json:
        rows = [
            [cell.id, cell.cell_type, cell.source, cell.get("execution_count"), error_of(cell)]
            for cell in self.notebook.cells
        ]
        return {"result": rows}

    def read(self, id: str) -> Json:
        return {"result": self._cell(id)}

    def insert(self, cell: Json, after: list[str] | None) -> Json:
        if self.position(cell["id"]) is None:
            anchors = (at for at in map(self.position, after or ()) if at is not None)
            at = 0 if after is None else next(anchors, len(self.notebook.cells)) + 1
            cell["metadata"].pop("trusted", None)  # That is JupyterLab's, and never saved.
            self.notebook.cells.insert(at, nbformat.from_dict(cell))
        return {}

    def replace(self, id: str, expected: str, source: str) -> Json:
        cell = self._cell(id)
        if cell.source not in (expected, source):
            return {"conflict": cell.source}
        if cell.metadata.get("editable") is False:
            return {"error": "the cell is locked"}
        cell.source = source
        self.ran.discard(id)
        return {}

    def delete(self, id: str, expected: str) -> Json:
        cell = self._cell(id)
        if cell.source != expected:
            return {"conflict": cell.source}
        if cell.metadata.get("deletable") is False:
            return {"error": "the cell is locked"}
        self.notebook.cells.remove(cell)
        return {}

    def show(
        self,
        id: str,
        number: int,
        outputs: list[Json],
        count: int | None,
        in_turn: bool,
        **_: object,
    ) -> Json:
        cell = self._cell(id)
        cell.outputs, cell.execution_count = cell.outputs if number else [], count
        for output in outputs:
            last = cell.outputs[-1] if cell.outputs else {}
            if "text" in output and last.get("name") == output["name"]:
                last["text"] += output["text"]
            else:
                cell.outputs.append(nbformat.from_dict(output))
        if in_turn:
            self.ran.add(id)
        return {"result": True}

    def read_record(self) -> Json:
        return {"result": self.record}

    def write_record(self, text: str) -> Json:
        self.record = text
        return {}


def error_of(cell: Json) -> str:
    errors = (output for output in cell.get("outputs", ()) if output["output_type"] == "error")
    return next((str(output["ename"]) for output in errors), "")

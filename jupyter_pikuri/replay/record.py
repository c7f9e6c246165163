"""`NAME.pikuri.json`: what each turn asked, said and did, and digests of what it rested on."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..agent.model import Json
from ..agent.text import encodable
from .digests import text_digest

FORMAT = 1
MAX_BYTES = 64 * 2**20
CONFLICT_MARKER = re.compile(rb"^(<{7} |>{7} )", re.M)
ASK_NEXT_TIME = "outdated"
"""In place of `previous`: the turn was found to be outdated after it had been replayed."""
_LINES = "$lines"


class RecordError(Exception):
    pass


def record_path(notebook: Path) -> Path:
    return notebook.with_name(f"{notebook.name.removesuffix('.ipynb')}.pikuri.json")


@dataclass
class RecordedCall:
    name: str
    arguments: Json
    status: str
    cell: str | None = None
    """The real cell that it acted on."""
    source: str | None = None
    """A digest of that cell's source, if the turn added it."""
    output: str | None = None
    """A digest of its outputs, if it ran code."""
    binds: dict[str, str] = field(default_factory=dict)
    """For a cell, digests of the variables that it set."""
    urls: list[str] = field(default_factory=list)
    """The web pages that its result was from."""
    script: str = ""
    """For `run_task`, the one that worked."""

    @property
    def code(self) -> str:
        return str(self.arguments.get("code", self.arguments.get("source", "")))

    @property
    def is_inline_cell(self) -> bool:
        return self.name == "insert_cell" and not self.cell and self.status != "denied"


@dataclass
class RecordedReply:
    text: str
    calls: list[RecordedCall] = field(default_factory=list)
    steering: list[str] = field(default_factory=list)
    """What the user said after it."""


@dataclass
class RecordedTurn:
    """Once it is in a record it is shared, so change it with `replace`."""

    id: str
    cell: str
    prompt: str
    flags: Json
    cell_source: str = ""
    """A digest, by which the cell is found if it loses its id, as by cut and paste."""
    repeat: int = 0
    """How often the cell had asked this same prompt before, as a loop may."""
    model: str = ""
    recorded: str = ""
    replies: list[RecordedReply] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    end_state: dict[str, str] = field(default_factory=dict)
    """The inputs that the turn itself changed, as it left them."""
    wrote: dict[str, str] = field(default_factory=dict)
    """The files that it wrote or edited, as it left them."""
    previous: str | None = None
    owns: list[str] = field(default_factory=list)
    """The cells that this prompt has added, in this turn or one that it replaced."""
    error: str | None = None
    """For `%agent fix`, a digest of the error."""
    facts: dict[str, str] = field(default_factory=dict)
    """Digests of the remembered facts that the model had been told, by digests of their keys."""
    schema_only: bool = False
    history: bool = False
    kept: bool = False
    fresh: bool = False
    signature: str = ""

    @property
    def calls(self) -> Iterator[RecordedCall]:
        return (call for reply in self.replies for call in reply.calls)

    @property
    def conversation(self) -> tuple[str | None, str | None]:
        return self.flags.get("type"), self.flags.get("name")

    @cached_property
    def as_json(self) -> str:
        text = json.dumps(
            _split_lines(_without_defaults(asdict(self))), indent=1, ensure_ascii=False
        )
        return "  " + text.replace("\n", "\n  ")

    @property
    def digest(self) -> str:
        """What a later turn rests on."""
        return text_digest(json.dumps([self.prompt, [reply.text for reply in self.replies]]))


@dataclass
class Record:
    turns: list[RecordedTurn] = field(default_factory=list)
    notebook: str | None = None
    """The id in its notebook's metadata, by which a copied or renamed notebook finds it."""
    spent_cells: list[str] = field(default_factory=list)
    """The `%agent undo` cells that have run, and must do nothing when they are rerun."""

    def put(
        self, turn: RecordedTurn, replaces: Sequence[RecordedTurn], order: Sequence[str]
    ) -> None:
        """`order` is that of the notebook's cells, which the record follows."""
        gone = {turn.id, *(old.id for old in replaces)}
        position = {cell_id: at for at, cell_id in enumerate(order)}
        turns = [*(kept for kept in self.turns if kept.id not in gone), turn]
        self.turns = sorted(turns, key=lambda each: position.get(each.cell, len(position)))

    def dumps(self) -> str:
        document: Json = {"format": FORMAT, "notebook": self.notebook, "turns": []}
        document |= {"spent_cells": self.spent_cells} if self.spent_cells else {}
        turns = ",\n".join(turn.as_json for turn in self.turns)
        text = json.dumps(document, indent=1).replace(
            '"turns": []', f'"turns": [\n{turns}\n ]', bool(turns)
        )
        _latest[:] = [((text := encodable(text) + "\n").encode(), self._copy())]
        return text

    def _copy(self) -> Record:
        return Record(list(self.turns), self.notebook, list(self.spent_cells))

    @classmethod
    def loads(cls, data: bytes, name: str) -> Record:
        if not (found := next((record for known, record in _latest[:] if known == data), None)):
            _latest[:] = [(data, found := cls._parse(data, name))]
        return found._copy()

    @classmethod
    def _parse(cls, data: bytes, name: str) -> Record:
        remedy = "Restore it from version control, or delete it to ask the model again."
        if len(data) > MAX_BYTES:
            raise RecordError(f"{name} is over the limit of {MAX_BYTES >> 20} MiB. {remedy}")
        if CONFLICT_MARKER.search(data):
            raise RecordError(f"{name} has Git conflict markers. Keep one side of each turn.")
        try:
            document = json.loads(data, object_hook=_join_lines)
            if document["format"] > FORMAT:
                raise RecordError(f"{name} is from a newer version. Upgrade jupyter_pikuri.")
            turns, spent = map(_turn, document["turns"]), document.get("spent_cells", ())
            return cls(list(turns), document.get("notebook"), list(spent))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise RecordError(f"{name} is not a valid record ({error!r}). {remedy}") from None


# Every turn reads and writes the whole record. Only what has changed is converted again.
_latest: list[tuple[bytes, Record]] = []


def _turn(data: Json) -> RecordedTurn:
    replies = [
        RecordedReply(**{**reply, "calls": [RecordedCall(**c) for c in reply.get("calls", ())]})
        for reply in data["replies"]
    ]
    turn = RecordedTurn(**{**data, "replies": replies})
    texts = (turn.id, turn.cell, turn.prompt, *turn.inputs.values(), *(r.text for r in replies))
    tables = (
        turn.flags,
        turn.facts,
        turn.wrote,
        turn.end_state,
        *(t for c in turn.calls for t in (c.arguments, c.binds)),
    )
    if not all(type(text) is str for text in texts) or not all(type(t) is dict for t in tables):
        raise TypeError("a field has the wrong type")
    if replies[-1].calls:
        raise ValueError("a turn has no answer")
    return turn


def _without_defaults(fields: Json) -> Json:
    required = ("flags", "text", "arguments")
    kept = {name: value for name, value in fields.items() if value or name in required}
    for name in kept.keys() & {"replies", "calls"}:
        kept[name] = list(map(_without_defaults, kept[name]))
    return {**kept, "name": fields["name"]} if "name" in fields else kept


def _split_lines(value: Any) -> Any:
    """One line of text to a line of the file, so that it diffs well."""
    if isinstance(value, str) and "\n" in value:
        return {_LINES: value.split("\n")}
    if isinstance(value, dict):
        return {key: _split_lines(item) for key, item in value.items()}
    return list(map(_split_lines, value)) if isinstance(value, list) else value


def _join_lines(value: Json) -> Any:
    return "\n".join(value[_LINES]) if value.keys() == {_LINES} else value

"""Every conversation of one user, in SQLite, written step by step by any number of kernels."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..agent.model import Json
from ..database import Database

FORMAT = 1
_SCHEMA = """
create table notebooks (id text primary key, path text not null, cell_ids text not null);
create index notebooks_by_path on notebooks (path);
create table turns (
    number integer primary key autoincrement,
    id text not null,
    notebook text not null,
    name text not null,
    started real not null,
    position integer,
    retired integer not null default 0
);
create index turns_by_conversation on turns (notebook, name, retired);
create table entries (turn integer not null references turns on delete cascade, body text not null);
create index entries_by_turn on entries (turn)
"""


class Address(NamedTuple):
    notebook: str
    name: str


class StoredTurn(NamedTuple):
    number: int
    id: str
    entries: list[Json]


class MessageStore(Database):
    def __init__(self, path: Path | str) -> None:
        super().__init__(path, _SCHEMA, FORMAT)

    def notebook_path(self, notebook: str) -> str | None:
        with self._transaction(writes=False) as db:
            row = db.execute("select path from notebooks where id = ?", [notebook]).fetchone()
        return json.loads(row[0]) if row else None

    def notebook_at(self, path: str, cell_ids: Sequence[str]) -> str | None:
        """The notebook that was at this path with any of these cells."""
        with self._transaction(writes=False) as db:
            query = "select id, cell_ids from notebooks where path = ? order by rowid desc"
            rows = db.execute(query, [json.dumps(path)]).fetchall()
        return next((id_ for id_, known in rows if set(json.loads(known)) & set(cell_ids)), None)

    def note_notebook(self, notebook: str, path: str, cell_ids: Sequence[str]) -> None:
        with self._transaction() as db:
            row = (notebook, json.dumps(path), json.dumps(cell_ids))
            db.execute("insert or replace into notebooks values (?, ?, ?)", row)

    def fork(self, notebook: str, copy: str) -> None:
        with self._transaction() as db:
            query = "select number, id, name, started from turns where notebook = ? and not retired"
            for number, *row in db.execute(f"{query} order by {_ORDER}", [notebook]).fetchall():
                made = db.execute(_NEW_TURN, [row[0], copy, *row[1:]]).lastrowid
                entries = "select ?, body from entries where turn = ? order by rowid"
                db.execute(f"insert into entries {entries}", [made, number])

    def names(self, notebook: str) -> list[str]:
        with self._transaction(writes=False) as db:
            query = "select distinct name from turns where notebook = ? and not retired"
            return [name for (name,) in db.execute(query, [notebook])]

    def turn_numbers(self, address: Address) -> list[int]:
        with self._transaction(writes=False) as db:
            return [number for (number,) in db.execute(f"select number {_CURRENT}", address)]

    def turns(self, address: Address) -> list[StoredTurn]:
        entries = "select body from entries where turn = ? order by rowid"
        with self._transaction(writes=False) as db:
            return [
                StoredTurn(number, id_, [json.loads(b) for (b,) in db.execute(entries, [number])])
                for number, id_ in db.execute(f"select number, id {_CURRENT}", address).fetchall()
            ]

    def start_turn(self, address: Address, turn_id: str) -> int:
        with self._transaction() as db:
            return db.execute(_NEW_TURN, [turn_id, *address, time.time()]).lastrowid or 0

    def append(self, turn: int, entries: Sequence[Json]) -> None:
        rows = [(turn, json.dumps(entry, default=str)) for entry in entries]
        with self._transaction() as db:
            db.executemany("insert into entries values (?, ?)", rows)

    def take_place(self, turn: int, of: int) -> None:
        with self._transaction() as db:
            position = f"(select {_ORDER} from turns where number = ?)"
            db.execute(f"update turns set position = {position} where number = ?", [of, turn])

    def retire(self, turns: Sequence[int]) -> None:
        """Take turns out of their conversation. They stay stored until it is deleted."""
        with self._transaction() as db:
            db.executemany("update turns set retired = 1 where number = ?", [[n] for n in turns])

    def delete(self, address: Address) -> None:
        with self._erasing() as db:
            db.execute("delete from turns where notebook = ? and name = ?", address)


_NEW_TURN = "insert into turns (id, notebook, name, started) values (?, ?, ?, ?)"
_ORDER = "coalesce(position, number)"
_CURRENT = f"from turns where notebook = ? and name = ? and not retired order by {_ORDER}"

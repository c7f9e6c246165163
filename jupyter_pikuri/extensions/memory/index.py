"""Texts that can be found again by their words, and by their meaning if there is an embedder."""

from __future__ import annotations

import sqlite3
import time
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from ...database import Database
from ..keywords import TOKENIZER, search_terms

FORMAT = 1
Embed = Callable[[Sequence[str]], Sequence[Sequence[float]]]
"""Gives a vector of length 1 for each text."""
_SCHEMA = f"""
create table entries (
    id integer primary key,
    key text not null,
    text text not null,
    owner text not null,
    origin text not null,
    audience text not null,
    created real not null,
    slot text
);
create index entries_by_key on entries (key);
create index entries_by_slot on entries (slot) where slot is not null;
create index entries_by_audience on entries (audience);
create table vectors (
    entry integer references entries on delete cascade,
    model text,
    vector blob not null,
    primary key (entry, model)
);
create virtual table words using fts5(text, content = entries, content_rowid = id, {TOKENIZER})
"""
_COLUMNS = "id, key, entries.text, owner, origin, audience, created"
_MOST_RANKED = 5_000
_MOST_VECTORS = 20_000
_EMBEDDED_AT_ONCE = 256
_CANDIDATES = 30
_LEAST_SIMILARITY = 0.2
_FUSION_OFFSET = 10


class Entry(NamedTuple):
    id: int
    key: str
    text: str
    owner: str
    """What it is deleted along with."""
    origin: str
    audience: str
    created: float


class Scope(NamedTuple):
    audience: str | None = None
    """Only entries for this audience."""
    but_key: str = ""

    @property
    def condition(self) -> str:
        return "key != :but_key" + (
            " and audience = :audience" if self.audience is not None else ""
        )


EVERYTHING = Scope()


class Index(Database):
    def __init__(self, path: Path | str) -> None:
        super().__init__(path, _SCHEMA, FORMAT)

    def _select(self, query: str, values: Mapping[str, object]) -> list[Entry]:
        if not self.path.exists():
            return []
        with self._transaction(writes=False) as db:
            return [Entry(*row) for row in db.execute(f"select {_COLUMNS} {query}", values)]

    def _insert(
        self, db: sqlite3.Connection, key: str, text: str, *more: str, slot: str | None = None
    ) -> None:
        row = (key, text, *more, time.time(), slot)
        made = db.execute("insert into entries values (null, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        db.execute("insert into words (rowid, text) values (?, ?)", [made, text])

    def _delete(self, db: sqlite3.Connection, where: str, values: Sequence[object]) -> int:
        columns = "(words, rowid, text) select 'delete', id, text"
        db.execute(f"insert into words {columns} from entries where {where}", values)
        return db.execute(f"delete from entries where {where}", values).rowcount

    def _erase(self, where: str, *values: object) -> int:
        if not self.path.exists():
            return 0
        with self._erasing() as db:
            if deleted := self._delete(db, where, values):
                db.execute("insert into words (words) values ('rebuild')")  # Or its words stay.
        return deleted

    def entries(self, scope: Scope = EVERYTHING, limit: int = -1) -> list[Entry]:
        """The newest first."""
        query = f"from entries where {scope.condition} order by id desc limit :limit"
        return self._select(query, {**scope._asdict(), "limit": limit})

    def by_keywords(self, query: str, scope: Scope = EVERYTHING, limit: int = 5) -> list[Entry]:
        if not self.path.exists() or not (terms := self._telling(search_terms(query))):
            return []
        joined = f"from words(:terms) join entries on id = words.rowid where {scope.condition}"
        latest = f"order by words.rowid desc limit {_MOST_RANKED}"
        newest = f"select id, bm25(words) as score {joined} {latest}"
        values = {**scope._asdict(), "terms": " OR ".join(terms), "limit": limit}
        return self._select(
            f"from ({newest}) join entries using (id) order by score limit :limit", values
        )

    def _telling(self, terms: list[str]) -> list[str]:
        """The rarest terms, as many as match few enough entries to rank them all quickly."""
        with self._transaction(writes=False) as db:
            query = f"select count(*) from (select 1 from words(?) limit {_MOST_RANKED + 1})"
            counts = {term: db.execute(query, [term]).fetchone()[0] for term in terms}
        rarest, total = sorted((t for t in terms if counts[t]), key=counts.__getitem__), 0
        return [t for t in rarest if (total := total + counts[t]) <= _MOST_RANKED] or rarest[:3]

    def by_meaning(
        self, query: str, embed: Embed, model: str, scope: Scope, limit: int
    ) -> list[Entry]:
        """Entries get their vectors here, the newest first, so that no turn waits for that."""
        numpy, values = import_module("numpy"), {**scope._asdict(), "model": model}
        latest = "order by id desc limit"
        newest = f"select id from entries where {scope.condition} {latest} {_MOST_VECTORS}"
        lacking = "id not in (select entry from vectors where model = :model)"
        new = self._select(
            f"from entries where id in ({newest}) and {lacking} {latest} {_EMBEDDED_AT_ONCE}",
            values,
        )
        asked, *vectors = embed([query, *(entry.text for entry in new)])
        with self._transaction() as db:
            db.executemany(
                "insert or ignore into vectors"
                " select id, ?, ? from entries where id = ? and text = ?",
                (
                    (model, array("f", v).tobytes(), e.id, e.text)
                    for e, v in zip(new, vectors, strict=True)
                ),
            )
            known = (
                f"select entry, vector from vectors where model = :model and entry in ({newest})"
            )
            rows = db.execute(known, values).fetchall()
        matrix = numpy.frombuffer(b"".join(row[1] for row in rows), "f").reshape(-1, len(asked))
        scores = matrix @ numpy.array(asked, "f")
        best = (
            rows[at][0] for at in numpy.argsort(-scores)[:limit] if scores[at] > _LEAST_SIMILARITY
        )
        return [
            entry
            for id_ in best
            for entry in self._select("from entries where id = :id", {"id": id_})
        ]

    def search(
        self,
        query: str,
        scope: Scope = EVERYTHING,
        embed: Embed | None = None,
        model: str = "",
        limit: int = 5,
    ) -> list[Entry]:
        if not (embed and self.entries(scope, 1)):
            return self.by_keywords(query, scope, limit)
        by_meaning = self.by_meaning(query, embed, model, scope, _CANDIDATES)
        return _fused([by_meaning, self.by_keywords(query, scope, _CANDIDATES)])[:limit]


def _fused(rankings: Iterable[list[Entry]]) -> list[Entry]:
    """Reciprocal rank fusion, which needs no common scale of scores."""
    scores: dict[Entry, float] = {}
    for ranking in rankings:
        for rank, entry in enumerate(ranking, 1):
            scores[entry] = scores.get(entry, 0) + 1 / (_FUSION_OFFSET + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)

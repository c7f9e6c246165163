"""The two lasting memories. Each project has files of its own."""

from __future__ import annotations

import hashlib
import os
import re
import time
from pathlib import Path

from ... import paths
from ...agent.text import clip, encodable, one_line
from .index import Entry, Index, Scope

SHAREABLE = "shareable"
LONGEST_FACT = 2_000
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]")
_SUMMARY = "Summary of the conversation: "


def memory_folder(root: Path | None) -> Path:
    """For a project's root, or with None for what the user asked to have in all projects."""
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16] if root else "all"
    return paths.data_folder() / "memory" / name


def split_fact(text: str) -> tuple[str, str]:
    """At the first colon that is not in a URL or a time."""
    text = (
        text[1:-1]
        if text[0] in "\"'" and text[0] == text[-1] and text[0] not in text[1:-1]
        else text
    )
    key, *value = re.split(r"(?:(?<!\d):|:(?!\d))(?!//)", text, maxsplit=1)
    return key.strip("\"' ") if value else key, "".join(value)


class SemanticMemory(Index):
    """A glossary: one fact for each key."""

    def remember(self, key: str, value: str = "", shareable: bool = False) -> str:
        key, value = one_line(key, LONGEST_FACT + 1), encodable(value.strip())
        text = f"{key}: {value}" if value else key
        if not key or len(text) > LONGEST_FACT:
            raise ValueError(f"A fact needs a key, and may have {LONGEST_FACT:,} characters.")
        with self._transaction() as db:
            self._delete(db, "key = ?", [key.casefold()])
            self._insert(db, key.casefold(), text, "", "", (SHAREABLE if shareable else ""))
        return text

    def fact(self, key: str) -> Entry | None:
        found = self._select(
            "from entries where key = :key", {"key": one_line(key, LONGEST_FACT).casefold()}
        )
        return found[0] if found else None

    def named(self, words: str) -> list[Entry]:
        """By its key, or its whole text."""
        words = " ".join(words.casefold().split())
        return [fact for fact in self.entries() if words in (fact.key, fact.text.casefold())]

    def starting(self, words: str) -> list[Entry]:
        """Of the facts that were given without a key, and so are their own."""
        keyless = (fact for fact in self.entries() if fact.key == fact.text.casefold())
        return [fact for fact in keyless if fact.key.startswith(f"{words.casefold()} ")]

    def touched_by(self, prompt: str, scope: Scope) -> list[Entry]:
        found = self.by_keywords(prompt, scope)
        if _UNSPACED.search(prompt):  # The tokenizer takes a whole sentence of these for one word.
            query = f"from entries where {scope.condition} and instr(:prompt, key) limit 5"
            within = self._select(query, {**scope._asdict(), "prompt": encodable(prompt[:4000])})
            found += [fact for fact in within if _UNSPACED.search(fact.key)]
        return found

    def forget(self, key: str) -> bool:
        return bool(self._erase("key = ?", key.casefold()))


class EpisodicMemory(Index):
    """Each turn's prompt and answer, under the id of its conversation."""

    def add(
        self,
        conversation: str,
        prompt: str,
        answer: str,
        owner: str = "",
        notebook: str = "",
        agent_type: str = "notebook",
        slot: str = "",
    ) -> None:
        """It replaces any turn that has the same `slot`."""
        text = f"User: {clip(prompt.strip(), 30, 800)}\nAgent: {clip(answer.strip(), 40, 1600)}"
        with self._transaction() as db:
            self._delete(db, "slot = ?", [slot])
            self._insert(
                db, conversation, text, owner, encodable(notebook), agent_type, slot=slot or None
            )

    def withdraw(self, slot: str) -> None:
        if self.path.exists():
            with self._transaction() as db:
                self._delete(db, "slot = ?", [slot])

    def conversations(self) -> int:
        return len(self._select("from entries group by key", {}))

    def turns_of(self, conversation: str) -> list[Entry]:
        return self._select("from entries where key = :key order by id", {"key": conversation})

    def unsummarised(self, idle_seconds: float) -> list[str]:
        """Conversations that have been idle so long, the latest first."""
        last = "select max(id) from entries group by key"
        query = f"from entries where id in ({last}) and created < :then order by id desc"
        entries = self._select(query, {"then": time.time() - idle_seconds})
        return [entry.key for entry in entries if not is_summary(entry)]

    def add_summary(self, last: Entry, summary: str) -> None:
        """Nothing is added if the conversation was deleted meanwhile."""
        with self._transaction() as db:
            if db.execute("select 1 from entries where key = ?", [last.key]).fetchone():
                text = _SUMMARY + clip(summary.strip(), 40, 2400)
                self._insert(db, last.key, text, last.owner, last.origin, last.audience)
                dated = "update entries set created = ? where id = (select max(id) from entries)"
                db.execute(dated, [last.created])

    def forget(self, owner: str | None = None) -> int:
        """With no owner, everything."""
        return self._erase("true") if owner is None else self._erase("owner = ?", owner)


def is_summary(entry: Entry) -> bool:
    return entry.text.startswith(_SUMMARY)

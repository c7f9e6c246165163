"""Picking one skill out of more than a prompt can list."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing

from ..agent.history import tagged
from ..agent.text import clip
from .keywords import TOKENIZER, search_terms
from .skill_files import Skill

_CHOOSE = """\
Which one of these skills is needed for the request? Reply with its name alone, or with: none
{skills}
{request}"""


class FlowSelector:
    def __init__(self, candidates: int = 5) -> None:
        self._candidates = candidates

    def retrieve(self, prompt: str, skills: Sequence[Skill]) -> list[Skill]:
        if not (terms := search_terms(prompt)):
            return []
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute(f"create virtual table skills using fts5(name, description, {TOKENIZER})")
            db.executemany(
                "insert into skills values (?, ?)", ((s.name, s.description) for s in skills)
            )
            query = "select rowid from skills(?) order by bm25(skills, 3, 1) limit ?"
            return [
                skills[at - 1]
                for (at,) in db.execute(query, [" OR ".join(terms), self._candidates])
            ]

    def select(
        self, prompt: str, skills: Sequence[Skill], think: Callable[[str], str]
    ) -> Skill | None:
        """The model is not asked if no skill shares a word with the prompt."""
        if not (candidates := self.retrieve(prompt, skills)):
            return None
        listed = tagged("skills", "\n".join(f"{s.name}: {s.description}" for s in candidates))
        reply = think(
            _CHOOSE.format(skills=listed, request=tagged("request", clip(prompt, 40, 2000)))
        )
        chosen = reply.strip("`*\"'. \n").lower()
        return next((skill for skill in candidates if skill.name.lower() == chosen), None)

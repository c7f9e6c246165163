"""An edit as HTML, word by word."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from .markup import PRE_STYLE, escape

_WORDS = re.compile(r"\w+|[^\S\n]+|.", re.S)
_MOST_WORDS = 2000  # Matching is quadratic, and a hunk that large is a rewrite anyway.
_REMOVED = '<del style="background:rgba(220,50,50,0.25)">{}</del>'
_ADDED = '<ins style="background:rgba(50,170,70,0.28);text-decoration:none">{}</ins>'


def _pieces(old: list[str], new: list[str], by_word: bool) -> Iterator[str]:
    for change, a, b, c, d in SequenceMatcher(None, old, new, autojunk=not by_word).get_opcodes():
        removed, added = "".join(old[a:b]), "".join(new[c:d])
        if change == "equal":
            yield escape(added)
            continue
        words = _WORDS.findall(removed), _WORDS.findall(added)
        if change == "replace" and not by_word and sum(map(len, words)) < _MOST_WORDS:
            yield from _pieces(*words, by_word=True)
            continue
        yield _REMOVED.format(escape(removed)) if removed else ""
        yield _ADDED.format(escape(added)) if added else ""


def diff_html(before: str, after: str) -> str:
    body = "".join(_pieces(before.splitlines(True), after.splitlines(True), by_word=False))
    style = f"{PRE_STYLE};background:rgba(128,128,128,0.08)"
    return f'<pre class="pk-code pk-diff" style="{style}">{body}</pre>'

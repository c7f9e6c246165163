"""Turning a sentence into a query for SQLite's full-text search."""

from __future__ import annotations

import re

TOKENIZER = "tokenize = 'porter unicode61 remove_diacritics 2'"
_MOST_WORDS = 200
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_TOO_COMMON = frozenset(
    "a about after again all also am an and any are as at be been but by can could did do does for "
    "from get had has have here how i if in into is it its just let like make me my no not now of "
    "on one or our out please s should show so some t than that the their them then there these "
    "they this those to up us use was we were what when where which who why will with would you "
    "your".split()
)


def search_terms(text: str) -> list[str]:
    """Each is quoted, so nothing in the text is query syntax."""
    text = text if len(text) < 4000 else f"{text[:2000]} {text[-2000:]}"
    words = dict.fromkeys(re.findall(r"[^\W_]+", f"{text} {_HUMP.sub(' ', text)}".lower()))
    return [f'"{word}"' for word in words if word not in _TOO_COMMON][:_MOST_WORDS]

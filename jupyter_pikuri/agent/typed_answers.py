"""Asking through `input()`, where there are no buttons."""

from __future__ import annotations

from .approval import Answer, Question
from .text import without_escapes

_SPELLED_OUT = {"yes": "y", "allow": "y", "no": "n", "deny": "n"}


def ask_by_typing(question: Question) -> Answer | None:
    options = [f"[{key}] {label}" for key, label in question.options.items()]
    words = ["or type why not"] if question.words_option else []
    separator = "\n" if sum(map(len, options)) > 100 else "  "
    prompt = without_escapes(
        separator.join(
            [
                f"{question.code}\n{question.text}" if question.code else question.text,
                *options,
                *words,
                "> ",
            ]
        )
    )
    while True:
        try:
            typed = input(prompt).strip()
        except (EOFError, NotImplementedError, OSError):
            return None
        key = _SPELLED_OUT.get(typed.lower(), typed.lower())
        if key in question.options:
            return Answer(key)
        if typed and question.words_option:
            return Answer(question.words_option, typed)
        if not typed and "n" in question.options:
            return Answer("n")

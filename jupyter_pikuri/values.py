"""Reading a setting's value as people type it. Each function says in a ValueError what it takes."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import MISSING, fields
from typing import Any
from urllib.parse import urlsplit

from .agent.text import suggestion
from .models.transport import check_endpoint


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("It must be text.")
    return value.strip()


def url(value: object) -> str:
    check_endpoint(text(value))
    return text(value)


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (word := str(value).strip().lower().replace("_", "-")) not in choices:
            raise ValueError(f"It must be one of: {', '.join(choices)}.")
        return word

    return parse


def switch(value: object) -> bool:
    return one_of("true", "false", "1", "0")(value) in ("true", "1")


def amount(value: object) -> float:
    try:
        number = float(str(value).strip().removeprefix("$"))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError("It must be a number above 0, such as 30 or 0.5.")
    return number


def count(value: object) -> int:
    if not (text := str(value).strip()).isdecimal() or not int(text):
        raise ValueError("It must be a whole number above 0.")
    return int(text)


def names(value: object) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise ValueError("It must be a list of texts, or one text with commas.")
    return tuple(item.strip() for item in items if item.strip())


def hosts(value: object) -> tuple[str, ...]:
    return tuple(urlsplit(each).netloc if "://" in each else each for each in names(value))


def engine(value: object) -> str:
    if "://" in str(value):
        return url(value)
    if (word := str(value).strip().lower()) not in ("ddgs", "brave"):
        raise ValueError("It must be ddgs, brave, or the URL of a SearXNG server.")
    return word


def tables(kind: Any) -> Callable[[object], tuple[Any, ...]]:
    """For `[setting.NAME]` tables, each of which makes a `kind`. A variable holds them as JSON."""
    known = [
        each.name
        for each in fields(kind)
        if each.name != "name" and "internal" not in each.metadata
    ]
    needed = [f.name for f in fields(kind)[1:] if f.default is f.default_factory is MISSING]

    def parse(value: object) -> tuple[Any, ...]:
        given = json.loads(value) if isinstance(value, str) else value
        if not isinstance(given, dict) or not all(isinstance(t, dict) for t in given.values()):
            raise ValueError(f"It must hold a table for each name, with: {', '.join(known)}.")
        made = []
        for name, table in given.items():
            table = {key.replace("-", "_"): item for key, item in table.items()}
            if unknown := next((key for key in table if key not in known), None):
                raise ValueError(
                    f"{name} has the unknown key {unknown}. {suggestion(unknown, known)}"
                )
            if missing := [key for key in needed if key not in table]:
                raise ValueError(f"{name} needs {' and '.join(missing)}.")
            made.append(kind(name, **table))
        return tuple(made)

    return parse

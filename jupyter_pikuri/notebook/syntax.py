"""A cell's source as a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Callable

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def parse_cell(source: str, transform: Callable[[str], str]) -> ast.AST | None:
    """`transform` turns magics into Python. None if it does not parse: running it reports that."""
    try:
        return ast.parse(transform(source))
    except (SyntaxError, ValueError, RecursionError):
        return None

"""Which later cells use what a cell defines."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from .protocol import Cell, shown_id
from .syntax import COMPREHENSIONS, parse_cell
from .variables import WORD

_MOST = 10
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_OWN_SCOPE = (ast.Lambda, *COMPREHENSIONS)


def _defined(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _FUNCTIONS):
        yield node.name
    elif isinstance(node, ast.alias):
        yield (node.asname or node.name).partition(".")[0]
    elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
            node = node.value
        if isinstance(node, ast.Name):
            yield node.id
    if not isinstance(node, _FUNCTIONS + _OWN_SCOPE):
        for child in ast.iter_child_nodes(node):
            yield from _defined(child)


def _used(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target.id


def defined_names(source: str, transform: Callable[[str], str]) -> set[str]:
    tree = parse_cell(source, transform)
    return set(_defined(tree)) if tree else set()


def later_users(
    sources: list[str], cells: list[Cell], position: int, transform: Callable[[str], str]
) -> str:
    """A sentence on the cells below `position` that use names which any of `sources` defines."""
    defined = {name for source in sources for name in defined_names(source, transform)}
    found: list[str] = []
    for at, cell in enumerate(cells[position + 1 :], position + 2):
        if cell.type != "code" or defined.isdisjoint(WORD.findall(cell.source)):
            continue
        if len(found) == _MOST:
            found.append("and maybe more")
            break
        if (tree := parse_cell(cell.source, transform)) and (
            names := defined.intersection(_used(tree))
        ):
            found.append(f"[{shown_id(cell.id)}] #{at} ({', '.join(sorted(names))})")
    return (
        f"Later cells use what this defines, and were not rerun: {', '.join(found)}"
        if found
        else ""
    )

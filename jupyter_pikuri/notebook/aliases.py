"""Which of the user's objects an expression stands for, as far as that shows without running it."""

from __future__ import annotations

import ast
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

from .safe_repr import library_name

_ARRAY_VIEWS = {"T", "flat", "reshape", "ravel", "view", "squeeze", "transpose"}
_SEQUENCES = (list, tuple)


class Alias(NamedTuple):
    name: str
    """The user's variable."""
    value: Any
    """The part of it that is meant, or one like it."""


Aliases = Mapping[str, Alias]


def resolve(node: ast.AST, aliases: Aliases) -> Alias | None:
    if isinstance(node, ast.Name):
        return aliases.get(node.id)
    step = node.func if isinstance(node, ast.Call) else node
    if not isinstance(step, ast.Attribute | ast.Subscript):
        return None
    if not (whole := resolve(step.value, aliases)):
        return None
    if library_name(type(whole.value)) == "numpy.ndarray":
        is_view = step.attr in _ARRAY_VIEWS if isinstance(step, ast.Attribute) else _slices(step)
        return whole if is_view else None
    if isinstance(step, ast.Subscript):
        return None if step is not node or _slices(step) else _member(whole, step.slice)
    if isinstance(node, ast.Call):
        return _member(whole, node.args[0]) if step.attr == "get" and node.args else None
    if isinstance(whole.value, types.SimpleNamespace) or type(whole.value).__module__ == "__main__":
        attributes = getattr(whole.value, "__dict__", {})
        return Alias(whole.name, attributes[step.attr]) if step.attr in attributes else None
    return None


def _slices(node: ast.Subscript) -> bool:
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    plain = all(isinstance(part, ast.Slice | ast.Constant | ast.UnaryOp) for part in parts)
    return plain and any(isinstance(part, ast.Slice) for part in parts)


def _member(whole: Alias, key: ast.AST | None = None) -> Alias | None:
    kind = type(whole.value)
    if not issubclass(kind, (dict, *_SEQUENCES)) or not len(whole.value):
        return None
    if isinstance(key, ast.Constant) and kind in (dict, *_SEQUENCES):
        try:
            return Alias(whole.name, whole.value[key.value])
        except (LookupError, TypeError):
            return None
    members = whole.value.values() if issubclass(kind, dict) else whole.value
    return Alias(whole.name, next(iter(members)))


def loop_aliases(target: ast.AST, iterable: ast.AST, aliases: Aliases) -> dict[str, Alias]:
    """The names that `for target in iterable` binds to parts of the user's objects."""
    found = None
    if not isinstance(iterable, ast.Call):
        whole = resolve(iterable, aliases)
        found = _member(whole) if whole and isinstance(whole.value, _SEQUENCES) else None
    elif isinstance(function := iterable.func, ast.Attribute):
        whole = resolve(function.value, aliases)
        if whole and function.attr in ("items", "values"):
            found = _member(whole)
            if function.attr == "items":
                target = target.elts[-1] if isinstance(target, ast.Tuple) else iterable
    elif (called := getattr(function, "id", "")) in ("enumerate", "zip"):
        targets = getattr(target, "elts", [])[called == "enumerate" :]
        pairs = (loop_aliases(*pair, aliases) for pair in zip(targets, iterable.args, strict=False))
        return {name: alias for pair in pairs for name, alias in pair.items()}
    return {target.id: found} if found and isinstance(target, ast.Name) else {}

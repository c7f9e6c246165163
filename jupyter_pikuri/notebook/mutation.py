"""Spotting code that evidently changes a user's object in place. Tidiness, not a sandbox."""

from __future__ import annotations

import ast
import types
from collections import deque
from collections.abc import Mapping

from .safe_repr import library_name

_CONTAINER_METHODS = {
    *("append", "appendleft", "extend", "insert", "remove", "pop", "popleft", "popitem", "clear"),
    *("sort", "reverse", "update", "setdefault", "add", "discard"),
}
_FITTING = {"fit", "partial_fit", "fit_transform", "fit_predict", "set_params"}
_METHODS = {
    "numpy.ndarray": {"sort", "fill", "resize", "put", "partition", "setflags"},
    "pandas.NDFrame": {"insert", "pop", "update"},
    "polars.DataFrame": {"insert_column", "replace_column", "drop_in_place", "extend"},
    "polars.Series": {"append", "extend", "scatter"},
}
_CHANGE_FIRST_ARGUMENT = {"shuffle", "setattr", "delattr", "fill_diagonal", "copyto", "heappush"}
_CONTAINERS = (list, dict, set, deque, bytearray)
_IMMUTABLE = (int, float, complex, str, bytes, tuple, frozenset)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def changed_in_place(tree: ast.AST, shared: Mapping[str, object]) -> str | None:
    """The name of a `shared` variable whose object the code would change, if there is one."""
    try:
        _Finder(shared).visit(tree)
    except _Found as found:
        return str(found)
    return None


class _Found(Exception):
    pass


class _Finder(ast.NodeVisitor):
    """Walks in the order of execution, following names that are rebound or aliased."""

    def __init__(self, shared: Mapping[str, object]) -> None:
        self._shared = shared
        self._origin = {name: name for name in shared}

    def _root(self, node: ast.AST) -> str | None:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return self._origin.get(node.id) if isinstance(node, ast.Name) else None

    def _change(self, node: ast.AST) -> None:
        if name := self._root(node):
            raise _Found(name)

    def generic_visit(self, node: ast.AST) -> None:
        if isinstance(node, _SCOPES + _COMPREHENSIONS):
            outer = dict(self._origin)
            for child in (*getattr(node, "generators", ()), *ast.iter_child_nodes(node)):
                self.visit(child)
            self._origin = outer
            return
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            self._change(node)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            self._origin.pop(node.id, None)
        elif isinstance(node, ast.arg):
            self._origin.pop(node.arg, None)
        super().generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        alias = self._root(node.value) if isinstance(node.value, ast.Name) else None
        for target in node.targets:
            self.visit(target)
            if alias and isinstance(target, ast.Name):
                self._origin[target.id] = alias

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        name = self._root(node.target)
        if name and isinstance(node.target, ast.Name):
            in_place = f"__i{type(node.op).__name__.lower().removeprefix('bit')}__"
            kind = type(self._shared[name])
            if not issubclass(kind, _IMMUTABLE) and any(
                hasattr(kind, method) for method in (in_place, "__iadd__")
            ):
                raise _Found(name)
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        function = node.func
        called = getattr(function, "attr", getattr(function, "id", ""))
        if called in _CHANGE_FIRST_ARGUMENT and node.args:
            self._change(node.args[0])
        for keyword in node.keywords:
            if keyword.arg == "out":
                self._change(keyword.value)
            elif keyword.arg in ("inplace", "in_place") and getattr(keyword.value, "value", True):
                self._change(function)
        if isinstance(function, ast.Attribute) and (name := self._root(function)):
            direct = isinstance(function.value, ast.Name)
            if called in _changing_methods(type(self._shared[name]), direct):
                raise _Found(name)
        self.generic_visit(node)


def _changing_methods(kind: type, direct: bool) -> set[str]:
    if issubclass(kind, types.ModuleType | type):
        return set()
    for base in kind.__mro__:
        if methods := _METHODS.get(library_name(base)):
            return methods if direct else set()
    if issubclass(kind, _CONTAINERS) and direct:
        return _CONTAINER_METHODS
    # `sort` and `add` give a new object in most libraries, so on an unknown type they pass.
    return _FITTING | (set() if direct else _CONTAINER_METHODS - {"sort", "add", "reverse"})

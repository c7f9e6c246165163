"""Spotting code that evidently changes a user's object in place. Tidiness, not a sandbox."""

from __future__ import annotations

import ast
import re
import types
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

from .aliases import Alias, loop_aliases, resolve
from .safe_repr import library_name
from .syntax import COMPREHENSIONS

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
_RUN_SQL = {"execute", "executemany", "executescript", "sql"}
_CHANGING_SQL = re.compile(
    r"(^|;)\s*(insert|update|delete|drop|alter|truncate|create(?!.{0,12} temp))\b", re.I
)
_WRAPPING_MAGICS = {"time", "timeit", "prun", "capture"}
_MAGIC_OPTIONS = re.compile(r"\A(\s*-\w+( \d+)?)*\s*")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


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
        self._aliases = {name: Alias(name, value) for name, value in shared.items()}

    def _root(self, node: ast.AST) -> Alias | None:
        """The nearest part of the expression that is known to be the user's."""
        while not (found := resolve(node, self._aliases)):
            if not isinstance(node, ast.Attribute | ast.Subscript):
                return None
            node = node.value
        return found

    def _change(self, node: ast.AST) -> None:
        if found := self._root(node):
            raise _Found(found.name)

    def generic_visit(self, node: ast.AST) -> None:
        if isinstance(node, _SCOPES + COMPREHENSIONS):
            outer = dict(self._aliases)
            for child in (*getattr(node, "generators", ()), *ast.iter_child_nodes(node)):
                self.visit(child)
            self._aliases = outer
            return
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            self._change(node.value)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            self._aliases.pop(node.id, None)
        elif isinstance(node, ast.arg):
            self._aliases.pop(node.arg, None)
        super().generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        alias = resolve(node.value, self._aliases)
        for target in node.targets:
            self.visit(target)
            if alias and isinstance(target, ast.Name):
                self._aliases[target.id] = alias

    def visit_For(self, node: ast.For | ast.comprehension) -> None:
        self.visit(node.iter)
        bound = loop_aliases(node.target, node.iter, self._aliases)
        self.visit(node.target)
        self._aliases |= bound
        for child in node.ifs if isinstance(node, ast.comprehension) else node.body + node.orelse:
            self.visit(child)

    visit_comprehension = visit_For

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        found = self._root(node.target)
        if found and any(hasattr(type(found.value), name) for name in ("__iadd__", "__ior__")):
            raise _Found(found.name)
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        function = node.func
        called = getattr(function, "attr", getattr(function, "id", ""))
        texts = [a.value for a in node.args if isinstance(a, ast.Constant) and type(a.value) is str]
        if called in _CHANGE_FIRST_ARGUMENT and node.args:
            self._change(node.args[0])
        elif called in _RUN_SQL and texts and _CHANGING_SQL.search(texts[0]):
            self._change(function)
        elif called.endswith("_magic") and texts and texts[0] in _WRAPPING_MAGICS:
            with suppress(SyntaxError, ValueError):
                self.visit(ast.parse(_MAGIC_OPTIONS.sub("", texts[-1])))
        for keyword in node.keywords:
            if keyword.arg == "out":
                self._change(keyword.value)
            elif keyword.arg in ("inplace", "in_place") and getattr(keyword.value, "value", True):
                self._change(function)
        if isinstance(function, ast.Attribute) and (found := self._root(function.value)):
            direct = resolve(function.value, self._aliases) is not None
            if called in _changing_methods(type(found.value), direct):
                raise _Found(found.name)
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

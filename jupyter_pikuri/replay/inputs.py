"""The variables and files that a turn rests on."""

from __future__ import annotations

import ast
import os
import re
import types
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..agent.secrets import secret_in
from ..agent.tool import Tool
from ..notebook.dependents import defined_names
from ..notebook.summaries import describer
from ..notebook.syntax import COMPREHENSIONS
from ..notebook.variables import WORD, user_variables
from .digests import PARTIAL, file_digest, global_names, value_digest

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# An input's key is its kind and its name. A word is a variable that only prose names.
VARIABLE, WORD_ONLY, FILE = "variable ", "word ", "file "
_QUOTED = re.compile(r""""([^"\n]{1,250})"|'([^'\n]{1,250})'|`([^`\n]{1,250})`""")
_FILE_LIKE = re.compile(r"[\w~./\\-]{1,250}\.\w{1,10}")
_MARKED = re.compile(r"[`@](\w+)")


def _reads(node: ast.AST, bound: set[str]) -> Iterator[str]:
    """The names that code reads before it binds them."""
    if isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif node.id not in bound:
            yield node.id
        return
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        children = [ast.Name(node.target.id, ast.Load()), node.value]
    elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
        children.reverse()
    elif isinstance(node, ast.For | ast.comprehension):
        children.insert(0, node.iter)
    elif isinstance(node, COMPREHENSIONS):
        children, bound = [*node.generators, *children], set(bound)
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        bound.add(getattr(node, "name", ""))
        bound = set(bound)
    elif isinstance(node, ast.arg):
        bound.add(node.arg)
    elif isinstance(node, ast.alias):
        bound.add(node.asname or node.name)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        # SQL, `df.query("@limit")` and magics name variables inside strings.
        yield from (WORD_ONLY + word for word in WORD.findall(node.value) if word not in bound)
    for child in children:
        yield from _reads(child, bound)


def current_digest(key: str, shell: InteractiveShell) -> str | None:
    name = key.partition(" ")[2]
    if key.startswith(FILE):
        return file_digest(os.path.expanduser(name))
    return value_digest(shell.user_ns[name], shell.user_ns) if name in shell.user_ns else None


def _is_data(value: object) -> bool:
    return issubclass(type(value), list | dict | tuple | set) or bool(describer(type(value)))


def _modified(name: str) -> int | None:
    with suppress(OSError):
        return os.stat(os.path.expanduser(name)).st_mtime_ns
    return None


def bound_digests(source: str, shell: InteractiveShell) -> dict[str, str]:
    """The data that a cell has just set. It may have come from anywhere, and shown nothing."""
    names = defined_names(source, shell.input_transformer_manager.transform_cell)
    values = {name: shell.user_ns[name] for name in sorted(names & shell.user_ns.keys())}
    digests = {
        name: value_digest(value, shell.user_ns)
        for name, value in values.items()
        if not (callable(value) or type(value) is types.ModuleType)
        and not (type(value) is str and secret_in(name, value))
    }
    return {name: digest for name, digest in digests.items() if not digest.startswith(PARTIAL)}


class InputCollector:
    """Digests each input when it is first named, which is before the turn can have changed it."""

    def __init__(self, shell: InteractiveShell, ignored: str | None) -> None:
        self._shell = shell
        self._at_start = {
            name: id(value)
            for name, value in user_variables(shell).items()
            if name != ignored
            and type(value) is not types.ModuleType
            and not (type(value) is str and secret_in(name, value))
        }
        self._absent_files: set[str] = set()
        self._modified: dict[str, int | None] = {}
        self.inputs: dict[str, str] = {}

    def note_prose(self, text: str, loosely: bool = False) -> None:
        self._note_words(WORD.findall(text), text, loosely)
        self.note_files(text)

    def note_code(self, code: str) -> None:
        try:
            python = self._shell.transform_cell(code)
            names = list(_reads(ast.parse(python), set()))
        except (SyntaxError, ValueError, RecursionError):
            return
        self._note(VARIABLE + name for name in names if not name.startswith(WORD_ONLY))
        quoted = [name.removeprefix(WORD_ONLY) for name in names if name.startswith(WORD_ONLY)]
        self._note_words(quoted, code, loosely="get_ipython()" not in python)
        self.note_files(code)

    def _note_words(self, words: list[str], text: str, loosely: bool) -> None:
        """Loosely, "to start with" does not name the number `start` unless marked as code."""
        marked, namespace = set(_MARKED.findall(text)), self._shell.user_ns
        self._note(
            WORD_ONLY + word
            for word in words
            if not loosely or word in marked or _is_data(namespace.get(word))
        )

    def written_files(self) -> set[str]:
        return {FILE + name for name, then in self._modified.items() if _modified(name) != then}

    def note_function(self, function: object) -> None:
        """Calling one of the user's functions may change the variables that it names."""
        function = function.function if type(function) is Tool else function
        if type(function) is types.FunctionType and function.__module__ == "__main__":
            self._note(VARIABLE + name for name in sorted(global_names(function.__code__)))

    def _note(self, keys: Iterable[str]) -> None:
        for key in dict.fromkeys(keys):
            name = key.partition(" ")[2]
            if VARIABLE + name in self.inputs:
                continue
            digest = self.inputs.pop(WORD_ONLY + name, None)
            if not digest and self._at_start.get(name) == id(self._shell.user_ns.get(name, self)):
                digest = current_digest(key, self._shell)
            if digest:
                self.inputs[key] = digest
                if key.startswith(VARIABLE):
                    self.note_function(self._shell.user_ns.get(name))

    def note_files(self, text: str) -> None:
        quoted = ("".join(groups) for groups in _QUOTED.findall(text))
        for name in {*quoted, *_FILE_LIKE.findall(text)}:
            self.note_file(name)

    def note_file(self, name: str) -> None:
        known = FILE + name in self.inputs or name in self._absent_files
        if known or name.endswith((".ipynb", ".pikuri.json")):
            return
        if digest := current_digest(FILE + name, self._shell):
            self.inputs[FILE + name], self._modified[name] = digest, _modified(name)
        else:
            self._absent_files.add(name)  # If it is there later, the turn wrote it.


def changed_since(inputs: Mapping[str, str], shell: InteractiveShell) -> dict[str, str]:
    now = {key: current_digest(key, shell) or "" for key in inputs}
    return {key: digest for key, digest in now.items() if digest != inputs[key]}


@dataclass
class Verdict:
    outdated: list[str] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)
    at_end_state: bool = False

    @property
    def why_outdated(self) -> str:
        return "; ".join(self.outdated[:5])

    def add(self, other: Verdict) -> None:
        self.outdated += other.outdated
        self.unverified += other.unverified


def check_inputs(
    inputs: Mapping[str, str],
    end_states: Iterable[Mapping[str, str]],
    shell: InteractiveShell,
    written_later: Mapping[str, str],
) -> Verdict:
    verdict, changed = Verdict(), changed_since(inputs, shell)
    for key, recorded in inputs.items():
        name = key.partition(" ")[2]
        label = f"the file {name}" if key.startswith(FILE) else f"`{name}`"
        if key not in changed:
            if recorded.startswith(PARTIAL):
                verdict.unverified.append(f"{label} is too large or of a kind that is not compared")
        elif any(state.get(key) == changed[key] for state in end_states):
            verdict.at_end_state = True
        elif written_later.get(FILE + os.path.normpath(name)) == changed[key]:
            verdict.unverified.append(f"{label} was changed by a later turn")
        elif not changed[key] and key.startswith(WORD_ONLY):
            verdict.unverified.append(f"{label} is not defined")
        else:
            verdict.outdated.append(f"{label} {'has changed' if changed[key] else 'is gone'}")
    return verdict

"""A namespace for looking around, which sees the user's variables and binds none of them."""

from __future__ import annotations

import copy
import os
import random
import re
import sys
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ..agent.model import Json
from ..agent.tool import ToolError
from .mutation import changed_in_place
from .safe_repr import library_name
from .syntax import parse_cell
from .variables import WORD

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_INSTALL = re.compile(r"^\s*[%!]\s*(?:uv\s+)?(?:pip3?|conda|mamba)\s+(?:un)?install\b", re.M)
_RESET = re.compile(r"^\s*%(reset|xdel)", re.M)
_PANDAS_OPTION = re.compile(r"""set_option\(\s*["']([\w.]+)""")
_GENERATORS = {"numpy.Generator", "numpy.RandomState", "random.Random"}
_ABSENT = object()


def _cheap_copy(value: Any) -> Any:
    """A copy that the code may change freely, or the value itself if none is cheap."""
    if library_name(type(value)) in _GENERATORS:
        return copy.deepcopy(value)
    pandas: Any = sys.modules.get("pandas")
    if pandas and issubclass(type(value), pandas.DataFrame | pandas.Series):
        major = int(pandas.__version__.partition(".")[0])
        if major >= 3 or (major == 2 and pandas.options.mode.copy_on_write is True):
            return value.copy(deep=False)
    return value


def random_state() -> tuple[object, ...]:
    """Compares equal for as long as nobody draws from the global generators."""
    numpy = sys.modules.get("numpy")
    state = numpy.random.get_state() if numpy else None
    return random.getstate(), state and (state[1].tobytes(), *state[2:])


def drew_since(state: tuple[object, ...]) -> bool:
    """Code that was the first to import NumPy did not thereby draw."""
    return any(then and then != now for then, now in zip(state, random_state(), strict=True))


@contextmanager
def _process_state_kept(code: str) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(FileNotFoundError):
            stack.callback(os.chdir, os.getcwd())
        if "matplotlib.pyplot" in sys.modules:
            stack.enter_context(sys.modules["matplotlib"].rc_context())
        if pandas := sys.modules.get("pandas"):
            for option in _PANDAS_OPTION.findall(code):
                with suppress(KeyError):
                    stack.callback(pandas.set_option, option, pandas.get_option(option))
        stack.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield


class Scratch:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        # One module for the turn, so that functions defined in one call see later calls' names.
        self._module = types.ModuleType("__main__")
        self.own: Json = {}
        self._shadowed: Json = {}
        self._copied: set[str] = set()
        self.drew_random_numbers = False

    def clear(self) -> None:
        for names in (self.own, self._shadowed, self._copied, vars(self._module)):
            names.clear()

    def give_way(self, cell_source: str) -> None:
        """After a cell ran: whatever it rebound, or may have changed, is the user's again."""
        user, named = self._shell.user_ns, set(WORD.findall(cell_source))
        for name in list(self.own):
            rebound = user.get(name, _ABSENT) is not self._shadowed[name]
            if rebound or name in self._copied or (name in user and name in named):
                del self.own[name]
                self._copied.discard(name)

    def check(self, code: str) -> None:
        """Refuse code that belongs in a cell."""
        if _INSTALL.search(code):
            raise ToolError("Install packages with insert_cell, so that the notebook keeps it.")
        if _RESET.search(code):
            raise ToolError(
                "That would clear the user's history. If they want that, use insert_cell."
            )
        user = self._shell.user_ns
        shared = {
            name: user[name]
            for name in set(WORD.findall(code)) & user.keys()
            if self.own.get(name, user[name]) is user[name] is _cheap_copy(user[name])
        }
        owners = {id(value): name for name, value in user.items()}
        for name in set(WORD.findall(code)) & self.own.keys():  # Aliases from earlier calls.
            if id(self.own[name]) in owners:
                shared[name] = self.own[name]
        if name := self._changed_in_place(code, shared):
            raise ToolError(
                f"Not run: this would change the user's `{name}` in place. Work on a copy, "
                "or use insert_cell if the change should last."
            )

    def _changed_in_place(self, code: str, variables: Json) -> str | None:
        tree = parse_cell(code, self._shell.transform_cell)
        with suppress(RecursionError):
            return changed_in_place(tree, variables) if tree else None
        return None

    def changed_copies(self, code: str) -> list[str]:
        """The user's frames whose scratch copies the code changes."""
        names = sorted(self._copied & self.own.keys() & set(WORD.findall(code)))
        return [name for name in names if self._changed_in_place(code, {name: self.own[name]})]

    @contextmanager
    def entered(self, code: str) -> Iterator[list[str]]:
        """Make this the shell's namespace. The list then gets the names that the code bound."""
        shell, user, module = self._shell, self._shell.user_ns, self._shell.user_module
        for name in (set(WORD.findall(code)) & user.keys()) - self.own.keys():
            if (copied := _cheap_copy(user[name])) is not user[name]:
                self.own[name], self._shadowed[name] = copied, user[name]
                self._copied.add(name)
        before = {**user, **self.own}
        namespace = vars(self._module)
        namespace.clear()
        namespace.update(before)
        bound: list[str] = []
        try:
            shell.user_module, shell.user_ns = self._module, namespace
            with _process_state_kept(code):
                state = random_state()
                yield bound
                self.drew_random_numbers = drew_since(state)
        finally:
            shell.user_module, shell.user_ns = module, user
            for name in self.own.keys() - namespace.keys():
                del self.own[name]
            for name, value in list(namespace.items()):
                if before.get(name, _ABSENT) is not value:
                    self.own[name], self._shadowed[name] = value, user.get(name, _ABSENT)
                    self._copied.discard(name)
                    bound.append(name)

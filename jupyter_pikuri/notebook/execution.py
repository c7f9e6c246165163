"""Running code as a cell would run, from inside the agent's own cell."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from IPython.core.page import as_hook, display_page

from ..agent.awaiting import run_to_end
from .capture import Show, attributes_set, captured, display_output, replaced, widgets_uncaptured
from .tracebacks import short_traceback

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


class ExitRefused(RuntimeError):
    pass


class CommandFailed(RuntimeError):
    """IPython lets a cell succeed whatever its `!commands` and `%pip` did."""


def _refuse_exit() -> None:
    raise ExitRefused("exit() would end the user's kernel, so it does nothing here.")


def _quick_to_stop() -> AbstractContextManager[None]:
    """IPython's `!command` runs on pexpect, whose pauses add 150 ms to an interrupt."""
    if os.name != "posix":
        return nullcontext()
    pexpect: Any = import_module("pexpect")
    usual = pexpect.spawn

    def spawn(*args: object, **kwargs: object) -> object:
        child = usual(*args, **kwargs)
        child.delaybeforesend, child.delayafterterminate = None, 0.01
        child.ptyproc.delayafterclose = child.ptyproc.delayafterterminate = 0.01
        return child

    return attributes_set(pexpect, spawn=spawn)


def _result_hook(
    shell: InteractiveShell, code: str, show: Show, counted: bool
) -> Callable[[object], None]:
    """Shows a cell's value without IPython's own hook, which always rebinds `_` and `Out`."""

    def hook(value: object) -> None:
        if value is None or shell.displayhook.semicolon_at_end_of_expression(code):
            return
        if counted:
            shell.displayhook.update_user_ns(value)
        formatter: Any = shell.display_formatter
        data, metadata = formatter.format(value)
        if data:
            show(display_output(data, metadata, "execute_result"))

    return hook


@contextmanager
def _figures_shown(show: Show) -> Iterator[None]:
    """The inline backend displays new figures by itself. Others, as in a terminal, do not."""
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    before = set(pyplot.get_fignums()) if pyplot else set()
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in sorted(set(pyplot.get_fignums()) - before):
            picture, figure = io.BytesIO(), pyplot.figure(number)
            figure.savefig(picture, format="png")
            show(display_output({"image/png": picture.getvalue(), "text/plain": repr(figure)}))


def run_code(
    shell: InteractiveShell, code: str, show: Show, cell_id: str | None = None
) -> BaseException | None:
    """Run `code`, sending its outputs to `show`, and give its error. An interrupt is raised.

    Only a real cell, with its id, takes an execution count and enters the history.
    """
    reported: list[BaseException] = []
    exit_codes: list[int] = []

    def note_error(exc_tuple: Any = None, *args: object, **kwargs: object) -> None:
        # Some magics, and failing reprs, report an error here and then carry on.
        error = exc_tuple[1] if isinstance(exc_tuple, tuple) else sys.exception()
        reported.extend(filter(None, [error]))

    def system(cmd: str) -> None:
        shell.user_ns["_exit_code"] = 0
        # Here, since IPython would look for `{names}` in this frame and not in the caller's.
        expanded = shell.var_expand(cmd, depth=1)
        with _quick_to_stop(), replaced(shell, var_expand=lambda text, *_, **__: text):
            shell.system_piped(expanded)
        exit_codes.append(shell.user_ns["_exit_code"])

    quiet = dict.fromkeys(("showtraceback", "showsyntaxerror", "showindentationerror"), note_error)
    pager = as_hook(display_page)
    python = code
    with suppress(Exception):  # `run_cell` reports it.
        python = shell.transform_cell(code)
    hook = _result_hook(shell, python, show, counted=bool(cell_id))
    outer_result = shell.displayhook.exec_result
    with (
        captured(shell, show),
        widgets_uncaptured(shell, code),
        replaced(
            shell,
            system=system,
            ask_exit=_refuse_exit,
            set_next_input=lambda *a, **k: None,
            **quiet,
        ),
        attributes_set(shell, loop_runner=run_to_end),
        attributes_set(shell.hooks, show_in_pager=lambda *a, **k: pager(shell, *a, **k)),
        shell.display_trap,
        attributes_set(sys, displayhook=hook),
        _figures_shown(show),
    ):
        result = shell.run_cell(code, store_history=bool(cell_id), cell_id=cell_id)
    shell.displayhook.exec_result = outer_result
    errors = [*filter(None, (result.error_before_exec, result.error_in_exec)), *reported]
    if any(isinstance(error, KeyboardInterrupt) for error in errors):
        raise KeyboardInterrupt
    if not errors:
        failed = next(filter(None, exit_codes), None)
        return CommandFailed(f"A shell command ended with status {failed}.") if failed else None
    lines = short_traceback(shell, errors[0])
    name = type(errors[0]).__name__
    message = next((line for line in lines if name in line.partition(":")[0]), name)
    evalue = message.partition(": ")[2]
    show({"output_type": "error", "ename": name, "evalue": evalue, "traceback": lines})
    return errors[0]

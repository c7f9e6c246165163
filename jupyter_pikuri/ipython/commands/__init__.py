"""The commands of `%agent`. Each gives the text to print, and its docstring is its help."""

from ...agent.text import table
from ..flags import FLAGS, MEMORY_FLAGS
from . import changes, remembering, reports, setup  # noqa: F401
from .base import COMMANDS, Command, command

__all__ = ["COMMANDS", "TAKE_TEXT", "Command"]
TAKE_TEXT = {"model", "fix", "context", "mcp", "remember", "forget"}


@command
def help_(c: Command) -> str:
    """Show this help."""
    flags = table(
        [(f"  {flag} {value}", text) for flag, (value, text) in (FLAGS | MEMORY_FLAGS).items()]
    )
    commands = table([(f"  {name}", f.__doc__ or "") for name, f in COMMANDS.items()])
    return (
        f"%%agent [FLAGS]\nYour prompt. @name attaches a variable or a file.\n\n{flags}\n\n"
        f"%agent COMMAND [FLAGS]\n\n{commands}"
    )

"""The line of `%%agent`, and getting the cell to the magic untouched."""

from __future__ import annotations

import keyword
import re
from collections.abc import Container
from dataclasses import dataclass, field, replace

from ..agent.text import suggestion
from ..settings import DECLARED
from .failures import AgentError

_SETTINGS = {
    "model": "M",
    "script_model": "M",
    "approve": "POLICY",
    "max_steps": "N",
    "max_cost": "USD",
    "timeout": "S",
}
FLAGS = {
    **{
        f"--{name.replace('_', '-')}": (value, DECLARED[name].metadata["help"])
        for name, value in _SETTINGS.items()
    },
    "--name": ("N", "A separate conversation."),
    "--type": ("T", "The agent type: `notebook`, `assistant` or one of your own."),
    "--out": ("VAR", "Store the `TurnResult` in this variable."),
    "--fresh": ("", "Ask the model once more, although the cell has a record."),
}
MEMORY_FLAGS = {
    "--shareable": ("", "For `remember`: the assistant type may recall it too."),
    "--everywhere": ("", "For `remember`: all your projects recall it."),
    "--conversations": ("", "For `forget`: the project's earlier conversations."),
}
_FLAG = re.compile(r"\s*(--?[A-Za-z][\w-]*)")
_VALUE = re.compile(r"""(?:=|\s+)(?:"([^"]*)"|'([^']*)'|(?!--)(\S+))""")
_MAGIC = re.compile(r"\s*(%%?)agent(?:[ \t]+(.*?))?\s*", re.S)


@dataclass
class Options:
    settings: dict[str, str] = field(default_factory=dict)
    name: str = "default"
    type: str = "notebook"
    out: str | None = None
    fresh: bool = False
    shareable: bool = False
    everywhere: bool = False
    conversations: bool = False
    text: str = ""
    """What follows the flags on the line."""
    error: str | None = None
    """For `%agent fix`: a digest of the latest error, or empty if there is none."""

    def __post_init__(self) -> None:
        if ":" in self.name:  # As `conversation` spells it.
            self.type, _, self.name = self.name.partition(":")

    @property
    def conversation(self) -> str:
        """Types share no conversation, as one may hold what another must not see."""
        return self.name if self.type == Options.type else f"{self.type}:{self.name}"

    def prompt(self, body: str) -> str:
        return "\n".join(part for part in (self.text, body) if part.strip())

    @property
    def fix_prompt(self) -> str:
        return f"Fix the latest error. {self.text}".rstrip()

    @property
    def recorded_flags(self) -> dict[str, str]:
        """Those that make it another question."""
        flags = {"name": self.name, "type": self.type, "model": self.settings.get("model", "")}
        defaults = {"name": Options.name, "type": Options.type, "model": ""}
        return {name: value for name, value in flags.items() if value != defaults[name]}


def parse_flags(line: str, known: dict[str, tuple[str, str]] = FLAGS) -> Options:
    options, at = Options(), 0
    while match := _FLAG.match(line, at):
        flag, at = match[1], match.end()
        if flag not in known:
            raise AgentError(f"There is no flag {flag}. {suggestion(flag, known)}")
        name = flag[2:].replace("-", "_")
        if not known[flag][0]:
            setattr(options, name, True)
            continue
        if not (given := _VALUE.match(line, at)):
            raise AgentError(f"{flag} needs a value: {flag} {FLAGS[flag][0]}.")
        value, at = given[given.lastindex or 0], given.end()
        if name in _SETTINGS:
            options.settings[name] = value
        else:
            setattr(options, name, value)
    options.text = line[at:].strip()
    _check(options, known)
    return replace(options)


def _check(options: Options, known: Container[str]) -> None:
    # Editors turn two hyphens into a dash. Taken as prose, `--approve read-only` would be lost.
    words = (
        re.sub("^[\u2013\u2014]+", "--", word).partition("=")[0] for word in options.text.split()
    )
    if late := next((word for word in words if word in known), None):
        raise AgentError(f"Write {late} with two hyphens, and before any other text.")
    if options.out is not None and (
        not options.out.isidentifier() or keyword.iskeyword(options.out)
    ):
        raise AgentError(f"--out needs a variable's name, and {options.out!r} is none.")


def split_magic(lines: list[str]) -> tuple[str, str | None] | None:
    """For a cell that is one `%%agent`, its line and body. For one `%agent`, its line and None."""
    start = next((i for i, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), None)
    if start is None or not (match := _MAGIC.fullmatch(lines[start])):
        return None
    line, body = match[2] or "", "".join(lines[start + 1 :])
    if match[1] == "%%":
        return line, body
    return None if body.strip() else (line, None)


def call_magic_directly(lines: list[str]) -> list[str]:
    """An input transformer. IPython's own would strip `>>>` from a prompt, and act on a `?`."""
    if not (magic := split_magic(lines)):
        return lines
    line, body = magic
    if body is None:
        return [f"get_ipython().run_line_magic('agent', {line!r})\n"]
    return [f"get_ipython().run_cell_magic('agent', {line!r}, {body or chr(10)!r})\n"]


# This makes a terminal skip it when judging whether Enter ends the cell.
call_magic_directly.has_side_effects = True  # type: ignore[attr-defined]

"""Functions as tools."""

from __future__ import annotations

import functools
import inspect
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from .model import Check, Json
from .outputs import Output, OutputLog

if TYPE_CHECKING:
    from .arguments import Arguments

P = ParamSpec("P")
R = TypeVar("R")
VALID_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")


class ToolError(Exception):
    """Raise it in a tool to give the model this message as an error."""


class Denied(ToolError):
    """The call was not allowed to run."""


@dataclass(frozen=True)
class ToolResult:
    text: str
    """What the model reads."""
    images: Sequence[str] = ()
    """Data URLs, for models that see."""
    outputs: Sequence[Output] | None = None
    """What the person sees. By default: the live output if there was any, else `text`."""
    is_error: bool = False

    @classmethod
    def of(cls, value: object) -> ToolResult:
        if isinstance(value, ToolResult):
            return value
        if isinstance(value, dict | list | tuple):
            try:
                return cls(json.dumps(value, ensure_ascii=False, default=str))
            except (TypeError, ValueError):
                pass  # Keys that JSON lacks, or a cycle.
        return cls(str(value))


@dataclass(frozen=True)
class ToolContext:
    """Give a tool a parameter of this type to receive one. The model does not see it."""

    show: Callable[[Output], None]
    """Show the person an output while the tool runs."""
    check: Check
    """Ends the turn if it was cancelled or is out of time."""
    log: OutputLog
    flush: Callable[[], None]
    """Bring `log` up to date."""
    amended: str | None = None
    """The code as the person changed it before they allowed the call."""


@dataclass(frozen=True)
class Proposal:
    """A call as the person should see it before it runs."""

    code: str | None = None
    """The source that the call would run or write, if it has any."""
    language: str = "python"
    lasting: bool = False
    """Its outputs are part of the answer, rather than a look along the way."""
    before: str | None = None
    """The text that `code` would replace."""
    cell_id: str | None = None
    question: str = "Allow this call?"
    amendable: bool = False
    """The tool honours `ToolContext.amended`."""
    recalled: bool = False
    """It does not run: its outcome comes from a record."""
    harmless: bool = False
    """This call runs and changes nothing, so it needs no approval."""


@dataclass(frozen=True)
class Prepared:
    """A call that is ready to run, once it is admitted."""

    proposal: Proposal
    run: Callable[[ToolContext], object]


class Tool(Generic[P, R]):
    """A function that a model may call. It still works as a plain function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        read_only: bool = False,
        grant: str | None = None,
        propose: Callable[[Json], Proposal] | None = None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name: str = name or getattr(function, "__name__", "")
        self.read_only = read_only
        self.grant = grant or self.name
        """The kind of action that a lasting approval of this tool covers."""
        self.propose = propose
        """Describes a call before approval, or refuses it with a `ToolError`."""
        if not VALID_NAME.fullmatch(self.name):
            raise ValueError(
                f"Providers refuse the tool name {self.name!r}. Use @tool(name=...) with up to 64 "
                "ASCII letters, digits, _ or -, starting with a letter."
            )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        if instance is None:
            return self
        method = self.function.__get__(instance, owner)
        return Tool(
            method, name=self.name, read_only=self.read_only, grant=self.grant, propose=self.propose
        )

    def __repr__(self) -> str:
        return f"<tool {self.name}{inspect.signature(self.function)}>"

    @functools.cached_property
    def arguments(self) -> Arguments:
        from .arguments import Arguments  # pydantic is slow to import.

        return Arguments(self.name, self.function, ToolContext)

    @functools.cached_property
    def schema(self) -> Json:
        described = {"description": self.arguments.description, "parameters": self.arguments.schema}
        return {"type": "function", "function": {"name": self.name, **described}}


AnyTool = Tool[..., Any]


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, read_only: bool = False
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
) -> Any:
    """Make a tool of a function, sync or async, from its type hints and docstring.

    In a notebook each call asks for approval, unless the tool is declared `read_only`.
    """

    def decorate(function: Callable[..., Any]) -> AnyTool:
        made = Tool(function, name=name, read_only=read_only)
        _ = made.schema  # A bad signature should fail here, not in the middle of a turn.
        return made

    return decorate if function is None else decorate(function)

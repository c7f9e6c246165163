"""Functions as tools."""

from __future__ import annotations

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypeVar, overload
from weakref import WeakKeyDictionary

from .model import Check, Json
from .outputs import Output, OutputLog
from .result import TOOL_OUTPUT

if TYPE_CHECKING:
    from .arguments import Arguments

P = ParamSpec("P")
R = TypeVar("R")
Capability = Literal["private", "untrusted", "outbound"]
"""Reading the user's data, taking in text that anyone may have written, and sending data out."""
CAPABILITIES: tuple[Capability, ...] = ("private", "untrusted", "outbound")
VALID_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_of_methods: WeakKeyDictionary[object, Arguments] = WeakKeyDictionary()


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
    sources: Sequence[str] = (TOOL_OUTPUT,)
    long: bool = False
    """A document, of which the model gets more than of a program's output."""
    without_values: str | None = None
    """What the model may read of a private result when it must see no data."""

    @classmethod
    def shareable(cls, text: str, **more: Any) -> ToolResult:
        """For text that quotes no data."""
        return cls(text, without_values=text, **more)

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
    call_id: str = ""

    def as_allowed(self, code: str) -> str:
        return code if self.amended is None else self.amended

    @classmethod
    def unseen(cls, check: Check = lambda: None) -> ToolContext:
        log = OutputLog()
        return cls(log.add, check, log, lambda: None)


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
    grant: str | None = None
    """The kind of action that this call is, if it goes beyond that of its tool."""
    label: str = ""
    """What it acts on, and anything to beware of. It stays in sight on the card."""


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
        description: str | None = None,
        read_only: bool = False,
        grant: str | None = None,
        propose: Callable[[Json], Proposal] | None = None,
        can: Collection[Capability] | None = None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name: str = name or getattr(function, "__name__", "")
        self.description = description
        self.read_only = read_only
        self.grant = grant or self.name
        """The kind of action that a lasting approval of this tool covers."""
        self.propose = propose
        """Describes a call before approval, or refuses it with a `ToolError`."""
        self.can = frozenset(CAPABILITIES[: 2 if read_only else 3] if can is None else can)
        if not self.can <= set(CAPABILITIES):
            raise ValueError(f"`can` takes a list with any of: {', '.join(CAPABILITIES)}.")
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
        same = {
            key: vars(self)[key]
            for key in ("name", "description", "read_only", "grant", "propose", "can")
        }
        return Tool(method, **same)

    def __repr__(self) -> str:
        return f"<tool {self.name}{inspect.signature(self.function)}>"

    @functools.cached_property
    def arguments(self) -> Arguments:
        from .arguments import Arguments  # pydantic is slow to import.

        if not inspect.ismethod(self.function):
            return Arguments(self.name, self.function, ToolContext)
        if (method := self.function.__func__) not in _of_methods:  # Each turn has new instances.
            _of_methods[method] = Arguments(self.name, self.function, ToolContext)
        return _of_methods[method]

    @functools.cached_property
    def parameters(self) -> Json:
        return self.arguments.schema

    @functools.cached_property
    def schema(self) -> Json:
        description = self.description or self.arguments.description
        described = {"name": self.name, "description": description, "parameters": self.parameters}
        return {"type": "function", "function": described}

    def validate(self, given: Json) -> Json:
        return self.arguments.validate(given)

    def run(self, values: Json, context: ToolContext) -> object:
        bound = self.arguments.bind(values, context)
        return self.function(*bound.args, **bound.kwargs)


AnyTool = Tool[..., Any]


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, read_only: bool = False, can: Collection[Capability] | None = None
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    can: Collection[Capability] | None = None,
) -> Any:
    """Make a tool of a function, sync or async, from its type hints and docstring.

    In a notebook each call asks for approval, unless the tool is declared `read_only`. `can` lists
    which of "private", "untrusted" and "outbound" apply: by default all, or for a read-only tool
    the first two.
    """

    def decorate(function: Callable[..., Any]) -> AnyTool:
        made = Tool(function, name=name, read_only=read_only, can=can)
        _ = made.schema  # A bad signature should fail here, not in the middle of a turn.
        return made

    return decorate if function is None else decorate(function)

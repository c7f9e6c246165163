"""How an agent is put together, by us and by users alike."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .controls import Cancellable, Interloper, StepLimit
from .events import Listener, ToolRequested
from .history import Call
from .manifests import Persona
from .model import Message, Model, Reply
from .result import TurnResult
from .secrets import Secrets
from .tool import AnyTool, Prepared, Tool, ToolResult

if TYPE_CHECKING:
    from .core import Agent

log = logging.getLogger("jupyter_pikuri")
CallWrapper = Callable[[Callable[[], Reply]], Reply]
ResultFilter = Callable[[AnyTool | None, ToolResult], ToolResult]


class Extension:
    """A bundle of tools, prompts and listeners. Override either method."""

    def configure(self, c: Configurator) -> None:
        """Runs when the extension is added."""

    def bind(self, agent: Agent) -> None:
        """Runs once the agent is complete."""


class Gate:
    """Stands between the model and its tools. Override either method."""

    def offers(self, tool: AnyTool) -> bool:
        """Whether the model is told of the tool. Calls to one that is not offered are denied."""
        return True

    def admit(self, tool: AnyTool, call: ToolRequested) -> str | None:
        """Raise `ToolError` to keep the call from running, or give code to use in its place."""
        return None


@dataclass
class Parts:
    tools: dict[str, AnyTool] = field(default_factory=dict)
    sub_agent_tools: dict[str, AnyTool] = field(default_factory=dict)
    listeners: list[Listener] = field(default_factory=list)
    snippets: list[str] = field(default_factory=list)
    contexts: list[Callable[[str], str]] = field(default_factory=list)
    interceptors: list[Callable[[Call], Prepared | None]] = field(default_factory=list)
    personas: dict[str, Persona] = field(default_factory=dict)
    views: list[Callable[[list[Message]], list[Message]]] = field(default_factory=list)
    call_wrappers: list[CallWrapper] = field(default_factory=list)
    input_filters: list[Callable[[str], str]] = field(default_factory=list)
    result_filters: list[ResultFilter] = field(default_factory=list)
    endings: list[Callable[[TurnResult], TurnResult]] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    extensions: list[Extension] = field(default_factory=list)
    close_handlers: list[Callable[[], object]] = field(default_factory=list)
    secrets: Secrets = field(default_factory=Secrets)
    complete: bool = False

    def for_helper(self) -> Parts:
        """What may not reach this agent's model may not reach a helper's."""
        return Parts(secrets=self.secrets, result_filters=list(self.result_filters))

    def close(self) -> None:
        while self.close_handlers:
            handler = self.close_handlers.pop()
            try:
                handler()
            except Exception:
                log.exception("The close handler %r failed", handler)


@dataclass(frozen=True)
class Configurator:
    """Passed to `configure`. It shows the agent's arguments, and works only until it is built."""

    transport: Model
    system_prompt: str
    id: str
    streaming: bool
    step_limit: StepLimit
    cancellable: Cancellable
    interloper: Interloper
    _parts: Parts = field(repr=False)

    @property
    def _open(self) -> Parts:
        if self._parts.complete:
            raise RuntimeError("The agent is built. Add parts to it inside `configure`.")
        return self._parts

    def add_tool(self, tool: Callable[..., Any]) -> None:
        _add_to(self._open.tools, tool)

    def add_tools(self, tools: Iterable[Callable[..., Any]]) -> None:
        for tool in tools:
            self.add_tool(tool)

    def add_sub_agent_tool(self, tool: Callable[..., Any]) -> None:
        """Add a tool that this agent's own model is never offered and cannot call."""
        _add_to(self._open.sub_agent_tools, tool)

    def add_persona(self, persona: Persona) -> None:
        """Add a kind of sub-agent, or replace the one of that name."""
        self._open.personas[persona.name] = persona

    def add_listener(self, listener: Listener) -> None:
        self._open.listeners.append(_callable(listener, "add_listener"))

    def add_listeners(self, listeners: Iterable[Listener]) -> None:
        for listener in listeners:
            self.add_listener(listener)

    def append_system_prompt(self, snippet: str) -> None:
        self._open.snippets.append(snippet)

    def add_context(self, provider: Callable[[str], str]) -> None:
        """Put `provider(prompt)` before each turn's prompt: the place for facts that change."""
        self._open.contexts.append(_callable(provider, "add_context"))

    def add_gate(self, gate: Gate) -> None:
        self._open.gates.append(gate)

    def add_interceptor(self, interceptor: Callable[[Call], Prepared | None]) -> None:
        """Answer calls in place of the tools and gates, wherever `interceptor` gives something."""
        self._open.interceptors.append(_callable(interceptor, "add_interceptor"))

    def add_view(self, view: Callable[[list[Message]], list[Message]]) -> None:
        """Send the model `view(messages)`. The history itself stays whole."""
        self._open.views.append(_callable(view, "add_view"))

    def wrap_model_calls(self, wrapper: CallWrapper) -> None:
        """`wrapper(call)` gives the reply. Each `call()` builds a request anew and sends it."""
        self._open.call_wrappers.append(_callable(wrapper, "wrap_model_calls"))

    def filter_input(self, function: Callable[[str], str]) -> None:
        """Pass each prompt and each piece of steering through `function`."""
        self._open.input_filters.append(_callable(function, "filter_input"))

    def filter_results(self, function: ResultFilter) -> None:
        """Give the model `function(tool, result)` for each call that ran, a helper's too."""
        self._open.result_filters.append(_callable(function, "filter_results"))

    def filter_ending(self, function: Callable[[TurnResult], TurnResult]) -> None:
        self._open.endings.append(_callable(function, "filter_ending"))

    def add_secrets(self, source: Callable[[], Iterable[str]]) -> None:
        """Mask the values that `source()` gives, beside those of the environment."""
        self._open.secrets.add_source(_callable(source, "add_secrets"))

    def add_extension(self, extension: Extension) -> None:
        self._open.extensions.append(extension)
        extension.configure(self)

    def on_close(self, handler: Callable[[], object]) -> None:
        """Call `handler` once when the agent closes or fails to build. The last added is first."""
        self._open.close_handlers.append(_callable(handler, "on_close"))


def _callable(value: Any, method: str) -> Any:
    if not callable(value):
        raise TypeError(f"{method} takes a function, not {type(value).__name__}.")
    return value


def _add_to(pool: dict[str, AnyTool], function: Callable[..., Any]) -> None:
    tool = function if isinstance(function, Tool) else Tool(_callable(function, "add_tool"))
    if tool.name in pool:
        raise ValueError(f"Two tools are named {tool.name!r}. Rename one with @tool(name=...).")
    pool[tool.name] = tool

"""The agent: a model, its tools and a conversation."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Self

from .configurator import Configurator, Parts, log
from .controls import Budget, Cancellable, Interloper, StepLimit
from .events import Event
from .history import History
from .loop import Turn
from .model import Message, Model, Request, Usage
from .result import TurnResult
from .text import encodable
from .tool import AnyTool

MAX_PROMPT_CHARACTERS = 2_000_000


class Agent:
    def __init__(
        self,
        transport: Model,
        system_prompt: str = "",
        *,
        id: str = "agent",
        streaming: bool = True,
        step_limit: StepLimit | int | None = None,
        cancellable: Cancellable | None = None,
        interloper: Interloper | None = None,
        budget: Budget | None = None,
        history: History | None = None,
        parent: Agent | None = None,
        configure: Callable[[Configurator], object] | None = None,
    ) -> None:
        """An agent with a `parent` helps in that one's turn: on its budget, and stopped with it."""
        if not callable(getattr(transport, "stream", None)):
            raise TypeError(f'transport must be like Transport("MODEL"), not {transport!r}.')
        if isinstance(step_limit, int):
            step_limit = StepLimit(step_limit)
        self.transport = transport
        self.id = id
        self.streaming = streaming
        self.step_limit = step_limit or StepLimit()
        self.parent = parent
        self.cancellable: Cancellable = (
            parent.cancellable if parent else cancellable or Cancellable()
        )
        self.interloper = interloper or Interloper()
        self.budget: Budget = parent.budget if parent else budget or Budget()
        self.spent: dict[str, Usage] = {}
        """By model, in the current turn. Helpers' calls count too."""
        self.history = history or History()
        self.last_result: TurnResult | None = None
        self.parts: Parts = parent.parts.for_helper() if parent else Parts()
        self._busy = threading.Lock()
        self._failed_listeners: set[int] = set()
        self._closed = False
        try:
            self._wire(system_prompt, configure)
        except BaseException:
            self.close()
            raise

    def _wire(self, prompt: str, configure: Callable[[Configurator], object] | None) -> None:
        if key := getattr(self.transport, "api_key", None):
            self.parts.secrets.add_source(lambda: [key])
        if configure:
            controls = (self.step_limit, self.cancellable, self.interloper)
            configure(
                Configurator(self.transport, prompt, self.id, self.streaming, *controls, self.parts)
            )
        self.parts.complete = True
        snippets = (text for text in (prompt, *self.parts.snippets) if text.strip())
        self.system_prompt = encodable("\n\n".join(snippets))
        for extension in self.parts.extensions:
            extension.bind(self)

    @property
    def tools(self) -> dict[str, AnyTool]:
        """The tools that the model is offered."""
        gates = self.parts.gates
        return {n: t for n, t in self.parts.tools.items() if all(g.offers(t) for g in gates)}

    def add_tool(self, tool: AnyTool) -> None:
        """Add or replace a tool of a built agent. A change of tools costs a miss in the cache."""
        self.parts.tools[tool.name] = tool

    @property
    def last_assistant_content(self) -> str | None:
        return self.last_result.text if self.last_result else None

    def request(self, with_tools: bool = True) -> Request:
        """What the model would be sent now."""
        system: Message = {"role": "system", "content": self.system_prompt}
        messages = self.history.messages
        for view in self.parts.views:
            messages = view(messages)
        messages = ([system] if self.system_prompt else []) + messages
        tools = [tool.schema for tool in self.tools.values()] if with_tools else []
        return Request(messages, tools, self.streaming)

    def opening(self, prompt: str) -> str:
        """A turn's first message: what the model should know, and then the prompt as it is."""
        prompt, mask = self.filtered(prompt), self.parts.secrets.mask
        provided = filter(None, (provide(prompt) for provide in self.parts.contexts))
        context = [self.filtered(mask(text)) for text in provided]
        return "\n\n".join(filter(None, [self.history.note, *context, prompt]))

    def filtered(self, text: str) -> str:
        for function in self.parts.input_filters:
            text = function(text)
        return text

    @property
    def usage(self) -> Usage:
        return sum(self.spent.values(), Usage())

    def charge(self, model: str, usage: Usage) -> None:
        self.spent[model] = self.spent.get(model, Usage()) + usage
        if self.parent:
            self.parent.charge(model, usage)

    def check_cost(self) -> None:
        return self.parent.check_cost() if self.parent else self.budget.check_cost(self.usage.cost)

    def run_loop(self, user_message: str) -> TurnResult:
        """Run one turn. Look at the result's `status`: only KeyboardInterrupt is raised."""
        if self._closed:
            raise RuntimeError("This agent is closed. Build a new one.")
        if not isinstance(user_message, str) or not user_message.strip():
            raise ValueError("The message must be text that is not blank.")
        if len(user_message) > MAX_PROMPT_CHARACTERS:
            raise ValueError(
                f"The message has {len(user_message):,} characters; the limit is "
                f"{MAX_PROMPT_CHARACTERS:,}. Put the data in a variable or a file and name it."
            )
        if self._busy.locked():
            raise RuntimeError("A turn is running. Steer it with agent.interloper.send(text).")
        with self._busy:
            return Turn(self).run(user_message)

    def check(self) -> None:
        self.cancellable.check()
        self.budget.check_time()

    def emit(self, event: Event) -> None:
        for listener in self.parts.listeners:
            try:
                listener(event)
            except Exception:
                if id(listener) not in self._failed_listeners:
                    self._failed_listeners.add(id(listener))
                    log.exception("The listener %r failed; the turn goes on", listener)

    def close(self) -> None:
        self._closed = self.parts.complete = True
        self.parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

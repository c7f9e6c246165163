"""What one kernel remembers between cells."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from traitlets import Any as AnyTrait
from traitlets.config import Configurable

from .. import paths
from ..agent.core import Agent
from ..agent.manifests import LIMITS, AgentType
from ..agent.model import Check, Model, Usage
from ..agent.secrets import Secrets
from ..agent.text import one_line
from ..agent.tool import ToolError
from ..config import AgentConfig, find_type, known_types
from ..conversations.conversation import Conversation
from ..conversations.store import Address, MessageStore
from ..extensions.memory.enhancer import MessageEnhancer
from ..factory import build_agent
from ..notebook.tracebacks import LatestError
from ..notebook.variables import defined, secret_values
from ..replay.record import RecordedTurn
from ..settings import DECLARED, Resolved, Settings, SettingsError, resolve
from .channel import Channel
from .failures import AgentCancelled, AgentError
from .flags import Options
from .frontends import Frontend, Frontends
from .kernel import current_request, kernel_of
from .later_cells import LaterCells
from .locating import Locator
from .queued_cells import QueuedCells
from .remote import RemoteNotebook
from .resources import Resources

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

_TRAITS = {
    name: AnyTrait(None, allow_none=True, help=declared.metadata["help"]).tag(config=True)
    for name, declared in DECLARED.items()
}
Pikuri = type("Pikuri", (Configurable,), {"__doc__": "The settings, for `%config`.", **_TRAITS})


class Session:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.kernel = kernel_of(shell)
        self.config = Pikuri(parent=shell)
        self.folder = Path.cwd()  # The project stays the same after an `os.chdir`.
        self.errors = LatestError(shell)
        self.store = MessageStore(paths.data_folder() / "conversations.sqlite")
        self.channel = Channel(self.kernel)
        self.frontends = Frontends(self.store)
        self.queued_cells = QueuedCells(self.kernel)
        self.locator = Locator(shell, self.folder)
        self.later_cells = LaterCells(shell)
        self.end_states: dict[str, dict[str, str]] = {}
        """For each recorded turn that ran here, the inputs that it changed."""
        self.outdated_turns: set[str] = set()
        self.spent_cells: set[str] = set()
        self.last_turns: dict[tuple[str, object], RecordedTurn] = {}
        """For a cell and a conversation, the last turn that it made or replayed here."""
        self.ask_again: set[str] = set()
        self.grants: set[str] = set()
        self.spending: list[tuple[str, str, Usage]] = []
        """For what, on which model, and how much, whatever was reset since."""
        self.transport: Model | None = None
        """Takes the place of the model that the settings name. For tests."""
        self.busy = self.last_turn_was_live = False
        self.resources = Resources()
        self.told_of_servers = False
        self._conversations: dict[Address, Conversation] = {}
        self._secrets = Secrets()
        self._secrets.add_source(lambda: secret_values(shell.user_ns))

    def close(self) -> None:
        self.channel.close()
        self.resources.close()

    def resolve(self, options: Options, frontend: Frontend | None = None) -> Resolved:
        config = {n: value for n in DECLARED if (value := getattr(self.config, n)) is not None}
        flags = {**(frontend.settings if frontend else {}), **options.settings}
        return resolve(self.folder, config, flags, bool(frontend and frontend.trusts_project))

    def _own_types(self, settings: Settings) -> list[AgentType]:
        return [*settings.types, *defined(self.shell, AgentType)]

    def type_names(self) -> list[str]:
        with suppress(SettingsError):
            return list(known_types(self._own_types(self.resolve(Options()).settings)))
        return list(known_types([]))

    def agent_config(self, options: Options, settings: Settings, folder: Path) -> AgentConfig:
        kind = find_type(options.type, self._own_types(settings))
        flagged: Any = dict.fromkeys(
            options.settings.keys() & set(LIMITS)
        )  # A flag beats the type.
        return AgentConfig(type=replace(kind, **flagged), folder=folder, settings=settings)

    def build_agent(self, llm: Model, config: AgentConfig, **parts: Any) -> Agent:
        settings, resources = config.settings, self.resources
        if settings.memory:
            memories = resources.memories(config.folder)
            parts |= {"semantic_memory": memories.fact_stores, "episodic_memory": memories.episodes}
        return build_agent(
            llm=llm,
            config=config,
            enhancer=MessageEnhancer() if settings.enhance else None,
            summarizer=resources.summarizer(settings, llm),
            pool=resources.pool if settings.pool or settings.script_model else None,
            servers=resources.servers,
            **parts,
        )

    def note_spending(self, what: str, by_model: Mapping[str, Usage]) -> None:
        what = one_line(self.mask(what), 40)
        self.spending += [
            (what, model, used) for model, used in by_model.items() if used != Usage()
        ]

    def quietly(self, write_record: Callable[[], object]) -> str:
        """Gives what went wrong. A record that cannot be written must not fail its turn."""
        try:
            write_record()
        except OSError as error:
            return f"{error.strerror}."
        except (AgentError, ToolError) as error:
            return str(error)
        return ""

    def note_start(self, info: ExecutionInfo) -> None:
        if not self.busy:
            self.locator.note_start(info.raw_cell or "")
            self.later_cells.note_start(info.raw_cell or "", info.cell_id)

    def mask(self, text: str) -> str:
        self._secrets.refresh()
        return self._secrets.mask(text)

    def note_cell(self, result: ExecutionResult | None) -> None:
        """Hears of the user's cells, and of the real ones that the agent runs."""
        if result and not self.busy:
            self.later_cells.note_end(result)
        is_cell = result and result.info and (result.info.cell_id or not self.busy)
        if result and is_cell and not isinstance(result.error_in_exec, AgentError | AgentCancelled):
            self.errors.note(result)

    def frontend(self) -> Frontend | None:
        """The one that sent the running request, if it speaks our protocol."""
        request = current_request(self.kernel)
        if self.channel.tap.works and (hello := request.metadata.get("hello")):
            return self.frontends.greet(hello)
        return self.frontends.get(request.client)

    def notebook(self, frontend: Frontend, check: Check) -> RemoteNotebook:
        notebook = RemoteNotebook(self.channel, self.frontends, frontend, self.queued_cells, check)
        notebook.attach()
        return notebook

    def conversation(self, name: str, frontend: Frontend | None) -> Conversation:
        address = Address(frontend.notebook if frontend else "", name)
        if address not in self._conversations:
            stored = address if frontend and frontend.remembers else None
            self._conversations.setdefault(address, Conversation(self.store, stored))
        return self._conversations[address]

    def conversation_names(self, frontend: Frontend | None) -> list[str]:
        notebook = frontend.notebook if frontend else ""
        known = list(self._conversations.items())
        names = {
            at.name for at, conversation in known if at.notebook == notebook and conversation.turns
        }
        if frontend and frontend.remembers:
            with self.conversation("default", frontend).storing():
                names.update(self.store.names(notebook))
        return ["default", *sorted(names - {"default"})]

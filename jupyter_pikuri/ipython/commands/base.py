"""What every command of `%agent` is given."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...agent.approval import Approvals
from ...agent.core import Agent
from ...agent.model import Check, Delta, Model, ModelError, Reply, Request
from ...conversations.conversation import Conversation
from ...factory import NotebookParts, transport_for
from ...models.transport import Transport
from ...notebook.protocol import Place
from ...settings import (
    Settings,
)
from ..failures import AgentError
from ..flags import Options
from ..frontends import Frontend
from ..kernel import current_request
from ..locating import Located
from ..picker import HOW_TO_CHOOSE
from ..remote import RemoteNotebook
from ..reruns import change_record, load_record
from ..session import Session
from ..sidebar import Sidebar


class _Unasked(Transport):
    def stream(self, request: Request, check: Check) -> Generator[Delta | Reply, None, None]:
        raise ModelError("setup", "A command does not call the model.")


@dataclass(frozen=True)
class Command:
    session: Session
    sidebar: Sidebar
    options: Options

    @cached_property
    def frontend(self) -> Frontend | None:
        return self.session.frontend()

    @cached_property
    def settings(self) -> Settings:
        return self.session.resolve(self.options, self.frontend).settings

    @property
    def folder(self) -> Path:
        known = self.frontend and self.frontend.path.parent.is_dir()
        return self.frontend.path.parent if self.frontend and known else self.session.folder

    @property
    def is_scripted(self) -> bool:
        """Under `pikuri run`, which must leave the user's own settings as they are."""
        return bool(self.frontend and not self.frontend.remembers)

    @property
    def may_call_model(self) -> bool:
        """Not in a rerun."""
        return self.session.last_turn_was_live and self.settings.replay != "replay"

    def model(self) -> Model:
        if not (self.session.transport or self.settings.model):
            raise AgentError(f"No model is set. {HOW_TO_CHOOSE}")
        return self.session.transport or transport_for(self.settings)

    @property
    def conversation(self) -> Conversation:
        return self.session.conversation(self.options.conversation, self.frontend)

    def agent(self, model: Model | None = None) -> Agent:
        """The agent that the next turn would have. Without `model`, it is only to look at."""
        session, settings, conversation = self.session, self.settings, self.conversation
        place = Place(current_request(session.kernel).cell_id)
        return session.build_agent(
            model or _Unasked(settings.model or "unset"),
            session.agent_config(self.options, settings, self.folder),
            conversation=conversation if model else conversation.aside(),
            approvals=Approvals(settings.approve, kernel_grants=session.grants),
            notebook=NotebookParts(
                session.shell,
                session.errors,
                conversation.told,
                document=self.notebook(),
                place=place,
            ),
        )

    def notebook(self) -> RemoteNotebook | None:
        pump = self.session.channel.tap.pump
        return self.session.notebook(self.frontend, pump) if self.frontend else None

    def locate(self) -> Located | None:
        session, request = self.session, current_request(self.session.kernel)
        if not session.kernel:
            return None
        if self.frontend and not request.cell_id:  # From the sidebar.
            request = replace(request, cell_id="sidebar")
        named = session.resolve(self.options).settings.notebook
        return session.locator.locate(request, self.frontend, self.notebook(), named)

    def change_record(self, turn_id: str, **changes: object) -> str:
        """Gives a sentence on what went wrong, if anything did."""

        def change() -> None:
            if located := self.locate():
                change_record(located, turn_id, **changes)

        problem = self.session.quietly(change)
        return f" The record was not changed: {problem}" if problem else ""

    def claim_cell(self) -> bool:
        """For what a cell must do once. False if it has, here or by the record."""
        cell_id, spent = current_request(self.session.kernel).cell_id, self.session.spent_cells
        if not cell_id:
            return True
        first = cell_id not in spent
        spent.add(cell_id)
        if self.frontend and (located := self.locate()):
            record = load_record(located)
            if cell_id in record.spent_cells:
                return False
            record.spent_cells.append(cell_id)
            self.session.quietly(lambda: located.place.save(record))
        return first


COMMANDS: dict[str, Callable[[Command], str]] = {}


def command(function: Callable[[Command], str]) -> Callable[[Command], str]:
    COMMANDS[function.__name__.rstrip("_")] = function
    return function

"""The configured servers and their state. They start on first use, and may outlast an agent."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from importlib import import_module
from typing import TYPE_CHECKING

from ...agent.model import Check
from ...agent.result import TurnEnded
from ...agent.text import count, one_line
from ...agent.thinker import Thinker
from ...agent.waiting import in_thread
from .checks import Rejected, Synthesizer, Verifier, remember, remembered
from .config import ServerConfig
from .failures import Gone
from .listing import Listing, digest

if TYPE_CHECKING:
    from .connection import Connection

_LONGEST_LISTING = 400_000


class Unusable(Exception):
    """The message is fit for the model. `Server.problem` tells the user the rest."""


class Server:
    def __init__(self, config: ServerConfig) -> None:
        self.config = config
        self.listing: Listing | None = None
        """Only ever one that has been verified."""
        self.problem = ""
        self.connection: Connection | None = None
        self._closed: list[Connection] = []
        self._line_key = digest("line", asdict(config))

    @property
    def line(self) -> str:
        return one_line(self.config.description or remembered(self._line_key) or "", 200)

    @property
    def state(self) -> str:
        if self.connection and self.listing:
            return f"running, {count(len(self.listing.tools), 'tool')}"
        return self.problem or "not started"

    def ready(self, thinker: Thinker, check: Check, reconsider: bool = False) -> Listing:
        """Start or restart it as needed, and verify whatever it now says that is new."""
        name = self.config.name
        try:
            if (listing := self._list(check)) != self.listing:
                self.listing = None
                if len(str(listing)) > _LONGEST_LISTING:
                    raise Rejected("It has too many tools. Pick some with its setting `tools`.")
                Verifier(thinker, reconsider).verify(listing)
                if not self.config.description:
                    line = Synthesizer(thinker).line(name, listing)
                    remember(self._line_key, (line if line != name else ""))
        except Gone as error:
            self.stop(f"failed to start: {error}")
            raise Unusable(
                f"The MCP server {name} failed to start. The user was told why."
            ) from None
        except Rejected as error:
            self.stop()
            self.listing, self.problem = (
                None,
                f"was rejected. {error}\n%agent mcp {name} checks again.",
            )
            raise Unusable(
                f"The MCP server {name} did not pass its check. Do without it."
            ) from None
        self.listing, self.problem = listing, ""
        return listing

    def _list(self, check: Check) -> Listing:
        if self.connection:
            try:
                return self.connection.listing(check)
            except Gone:
                self.stop()
        try:
            config = self.config.expanded()
        except ValueError as error:
            raise Gone(str(error)) from None
        module = in_thread(lambda: import_module(".connection", __package__), check)
        connection: Connection = module.Connection(config)
        self.connection = connection
        try:
            return connection.listing(check)
        except (KeyboardInterrupt, TurnEnded):
            self.stop()
            raise

    def stop(self, problem: str = "") -> None:
        said = ""
        if connection := self.connection:
            self.connection, said = None, connection.last_words()
            connection.close()
            self._closed = [*(each for each in self._closed if each.is_open), connection]
        self.problem = f"{problem}\n{said}".strip() if problem else ""

    def wait_stopped(self) -> None:
        while self._closed:
            self._closed.pop().wait_closed()


class McpServers:
    def __init__(self) -> None:
        self._servers: dict[str, Server] = {}

    def reconcile(self, configs: Iterable[ServerConfig]) -> dict[str, Server]:
        """The servers for these settings. Any other that runs is stopped."""
        wanted = {config.name: config for config in configs}
        for name, server in list(self._servers.items()):
            if wanted.get(name) != server.config:
                self._servers.pop(name).stop()
        for name in wanted.keys() - self._servers.keys():
            self._servers[name] = Server(wanted[name])
        return {name: self._servers[name] for name in wanted}

    def close(self) -> None:
        servers = list(self._servers.values())
        self.reconcile([])
        for server in servers:
            server.wait_stopped()

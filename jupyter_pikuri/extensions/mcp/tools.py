"""`mcp_connect`, and the tools that it adds."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from ...agent.approval import UNASKED
from ...agent.configurator import Configurator, Extension
from ...agent.events import Notice
from ...agent.history import tagged
from ...agent.model import Json, Model
from ...agent.text import clip, suggestion
from ...agent.thinker import Thinker
from ...agent.tool import Tool, ToolContext, ToolError, ToolResult
from ...agent.working import WorkingMemory
from .config import ServerConfig
from .failures import Gone
from .listing import Listing, offered_name
from .remote_tool import RemoteTool
from .results import tool_result
from .servers import McpServers, Server, Unusable

if TYPE_CHECKING:
    from ...agent.core import Agent

_MOST_TOOLS = 128  # OpenAI refuses a request with more.


class McpTools(Extension):
    def __init__(
        self,
        configs: Iterable[ServerConfig],
        servers: McpServers | None = None,
        working: WorkingMemory | None = None,
        checker: Model | None = None,
    ) -> None:
        """Without `servers`, they end with the agent. `checker` reads their text first."""
        self._own = McpServers()
        self._servers = (servers or self._own).reconcile(configs)
        self._working, self._checker = working or WorkingMemory(), checker
        self._added: dict[str, list[str]] = {}

    def configure(self, c: Configurator) -> None:
        c.on_close(self._own.close)
        if not self._servers:
            return
        # A line that is learnt later waits for the next conversation, so that requests only grow.
        lines = self._working.state.setdefault("mcp_lines", {})
        listed = [
            f"- {name}: {lines.setdefault(name, server.line)}".removesuffix(": ")
            for name, server in self._servers.items()
        ]
        description = "\n".join(["Add the tools of one of these MCP servers:", *listed])
        c.add_tool(
            Tool(self.mcp_connect, description=description, grant=UNASKED, can=["untrusted"])
        )
        c.add_secrets(lambda: (s for each in self._servers.values() for s in each.config.secrets()))

    def bind(self, agent: Agent) -> None:
        self._agent = agent
        self._thinker = Thinker(self._checker or agent.transport, parent=agent)
        for name in self._working.state.get("mcp_connected", ()):
            if name in self._servers:
                self._offer(self._servers[name])

    def mcp_connect(self, server: str, context: ToolContext) -> ToolResult:
        if server not in self._servers:
            raise ToolError(f"There is no server {server!r}. {suggestion(server, self._servers)}")
        listing = self._ready(self._servers[server], context)
        if server not in (connected := self._working.state.setdefault("mcp_connected", [])):
            connected.append(server)
        text = f"Added the tools: {', '.join(self._added[server]) or 'none'}."
        if listing.instructions:
            text += f"\n{tagged('untrusted', clip(listing.instructions, 100, 6000))}"
        return ToolResult(text, sources=[])

    def _ready(self, server: Server, context: ToolContext) -> Listing:
        try:
            listing = server.ready(self._thinker, context.check)
        except Unusable as error:
            self._report(server)
            raise ToolError(str(error)) from None
        finally:
            fits = self._offer(server)
        if not fits:
            remedy = "The user can pick some with the server's setting `tools`."
            raise ToolError(f"Its tools would make over {_MOST_TOOLS} in all. {remedy}")
        return listing

    def _report(self, server: Server) -> None:
        text = f"The MCP server {server.config.name} {server.problem}"
        self._agent.emit(Notice(self._agent.id, self._agent.parts.secrets.mask(text)))

    def _offer(self, server: Server) -> bool:
        name, tools = server.config.name, self._agent.parts.tools
        listed = server.listing.tools if server.listing else []
        made = [self._tool(server, described) for described in listed]
        own = self._added.get(name, [])
        made = [tool for tool in made if tool.name in own or tool.name not in tools]
        if not (fits := len(tools) - len(own) + len(made) <= _MOST_TOOLS):
            made = []
        self._added[name] = [tool.name for tool in made]
        for gone in set(own) - set(self._added[name]):
            del tools[gone]
        for tool in made:
            self._agent.add_tool(tool)
        return fits

    def _tool(self, server: Server, described: Json) -> RemoteTool:
        name = offered_name(server.config.name, described["name"])
        return RemoteTool(name, described, partial(self._call, server, described))

    def _call(
        self, server: Server, described: Json, values: Json, context: ToolContext
    ) -> ToolResult:
        # Listing it first finds a server that has died or changed, before anything is sent to it.
        if self._ready(server, context).tool(described["name"]) != described:
            raise ToolError("The server has changed or withdrawn this tool, so it was not called.")
        assert server.connection
        try:
            result = server.connection.call(described["name"], values, context.check)
        except Gone as error:
            server.stop(f"stopped during a call: {error}")
            self._report(server)
            raise ToolError(
                "The server stopped during the call, which may have had its effect. It was not "
                "repeated. The next call restarts the server."
            ) from None
        with suppress(ToolError):
            self._ready(server, context)  # The call may have changed its tools.
        return tool_result(result)

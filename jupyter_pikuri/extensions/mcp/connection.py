"""One running server, on a thread of its own, behind calls that a stop cuts short."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from pydantic import ValidationError

from ...agent.model import Check, Json
from ...agent.text import as_displayed
from ...agent.tool import ToolError
from ...agent.waiting import result_of
from ...sandbox.lifeline import tied
from .config import ServerConfig
from .failures import Gone
from .listing import Listing

T = TypeVar("T")
START_SECONDS = 60.0  # `npx` and `uvx` may have to download it first.
_LIST_SECONDS = 15.0
_MOST_PAGES = 200
logging.getLogger("mcp").addHandler(logging.NullHandler())  # Or its tracebacks land in a cell.


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    if isinstance(error, TimeoutError | RequestTimeoutError):
        return "It did not answer in time."
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return (
            f"Its answer breaks the protocol at {'.'.join(map(str, first['loc']))}: {first['msg']}."
        )
    return str(error) or type(error).__name__


class Connection:
    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._errors = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self._client: Future[Client] = Future()
        self._loop = asyncio.new_event_loop()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="pikuri-mcp", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(self._own())
                cause = "It was closed."
            except BaseException as error:
                cause = _cause(error)
        with suppress(InvalidStateError):
            self._client.set_exception(Gone(cause))

    async def _own(self) -> None:
        """The SDK must be entered and left in one task."""
        async with anyio.create_task_group() as group:
            group.start_soon(self._watch, group.cancel_scope)
            with anyio.fail_after(START_SECONDS) as starting:
                async with Client(self._transport(), validate_tool_results=False) as client:
                    starting.deadline = float("inf")
                    self._client.set_result(client)
                    await anyio.sleep_forever()

    async def _watch(self, scope: anyio.CancelScope) -> None:
        while not self._closing.is_set():
            await anyio.sleep(0.1)
        scope.cancel()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        config = self._config
        if config.command:
            command, *args = tied([config.command, *config.args])
            path = os.pathsep.join(
                [os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)]
            )
            env = {"PATH": path, **config.env}
            how = StdioServerParameters(command=command, args=args, env=env, cwd=config.cwd or None)
            async with stdio_client(how, errlog=self._errors) as streams:
                yield streams
            return
        timeout = httpx2.Timeout(START_SECONDS, read=None)
        async with (
            httpx2.AsyncClient(
                headers=dict(config.headers),
                timeout=timeout,
                event_hooks={"response": [self._note_status]},
            ) as http,
            streamable_http_client(
                config.url, http_client=http, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's own error does not say it."""
        if response.is_error and response.request.method == "POST":
            hint = (
                " Check its `headers`. OAuth is not supported."
                if response.status_code in (401, 403)
                else ""
            )
            print(
                f"It answered with status {response.status_code}.{hint}",
                file=self._errors,
                flush=True,
            )

    def _ask(self, work: Callable[[Client], Coroutine[Any, Any, T]], check: Check) -> T:
        client = result_of(self._client, check)

        def still_there() -> None:
            check()
            if not self._thread.is_alive():
                raise Gone("The connection ended.")

        if self._loop.is_closed():
            raise Gone("The connection ended.")
        try:
            return result_of(
                asyncio.run_coroutine_threadsafe(work(client), self._loop), still_there
            )
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise Gone(_cause(error)) from None

    def listing(self, check: Check) -> Listing:
        try:
            return self._ask(self._list, check)
        except Gone:
            raise
        except Exception as error:
            raise Gone(_cause(error)) from None

    async def _list(self, client: Client) -> Listing:
        tools: dict[str, Json] = {}
        cursor = None
        with anyio.fail_after(_LIST_SECONDS):
            for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
                page = await client.list_tools(cursor=cursor, cache_mode="refresh")
                for tool in page.tools:
                    if self._config.takes(tool.name):
                        given = tool.model_dump(mode="json", by_alias=True, exclude_none=True)
                        tools[tool.name] = {
                            k: v for k, v in given.items() if k not in ("icons", "_meta")
                        }
                if not (cursor := page.next_cursor):
                    break
        if cursor:
            raise Gone(f"Its list of tools has over {_MOST_PAGES} pages.")
        description = getattr(client.server_info, "description", None) or ""
        return Listing(description, client.instructions or "", [tools[n] for n in sorted(tools)])

    def call(self, name: str, arguments: Json, check: Check) -> Json:
        """The result as the protocol spells it. An error of the protocol becomes one too."""
        seconds = self._config.timeout
        try:
            result = self._ask(lambda client: client.call_tool(name, arguments, seconds), check)
        except RequestTimeoutError:
            cause = f"No answer came in {seconds:g} s."
            raise ToolError(f"{cause} The call may have had its effect.") from None
        except ValidationError:
            raise ToolError(
                "The server's answer is malformed. The call may have had its effect."
            ) from None
        except MCPError as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    def last_words(self) -> str:
        """The end of its stderr."""
        self._errors.seek(max(os.fstat(self._errors.fileno()).st_size - 2000, 0))
        text = self._errors.read()
        return "\n".join(as_displayed(text).strip().splitlines()[-10:])

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self._closing.set()

    def wait_closed(self) -> None:
        self._thread.join(10)
        self._errors.close()

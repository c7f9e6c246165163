"""Self-hosted servers of the OpenAI chat protocol, without the cost of litellm."""

from __future__ import annotations

import json
import os
import re
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
import orjson

from ..agent.model import Json, ModelError, ModelInfo, Reply, Request
from . import outgoing
from .assembly import Assembly
from .catalog import with_overrides
from .errors import provider_error
from .route import Emit, Route

_LINE_END = re.compile(rb"\r\n|\n|\r")


class DirectBackend:
    def __init__(self) -> None:
        self._client = httpx.AsyncClient(
            timeout=httpx.Timeout(600, connect=10),
            limits=httpx.Limits(max_connections=None),
            # Kernels share this client, so it must remember nobody's session.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        self._refuse_usage: set[str] = set()

    async def info(self, route: Route) -> ModelInfo:
        return with_overrides(route, ModelInfo())

    async def complete(self, route: Route, request: Request, emit: Emit) -> Reply:
        info = await self.info(route)
        url = (route.openai_base or "").rstrip("/").removesuffix("/chat/completions")
        messages = outgoing.for_model(request.messages, route.model, info.vision)
        messages = list(outgoing.images_after_results(outgoing.without_signed_ids(messages)))
        body: Json = {"model": route.bare_name, "messages": messages, **route.options}
        if request.tools:
            body["tools"] = request.tools
        if request.stream:
            body["stream"] = True
            if url not in self._refuse_usage:
                body["stream_options"] = {"include_usage": True}
        assembly = Assembly(route.model, emit)
        try:
            await self._post(route, f"{url}/chat/completions", body, assembly)
        except _UsageRefused:
            if "stream_options" not in body:
                raise
            self._refuse_usage.add(url)
            return await self.complete(route, request, emit)
        return Reply(*assembly.finish(), assembly.usage(None), info.context_window)

    async def _post(self, route: Route, url: str, body: Json, assembly: Assembly) -> None:
        key = (route.api_key or os.environ.get(route.key_variable) or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise provider_error(route, 401, "it holds a line break or a non-ASCII character")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        headers["Content-Type"] = "application/json"
        try:
            async with self._client.stream(
                "POST", url, content=orjson.dumps(body), headers=headers
            ) as response:
                if not response.is_success:
                    await response.aread()
                    error = provider_error(
                        route, response.status_code, response.text, response.headers
                    )
                    if error.kind == "rejected" and "stream_options" in response.text:
                        raise _UsageRefused(error.kind, error.message)
                    raise error
                if "text/event-stream" in response.headers.get("content-type", ""):
                    await _read_events(route, response, assembly)
                else:
                    _feed(route, await response.aread(), assembly)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise provider_error(route, None, f"cannot connect: {error}") from None
        except httpx.RequestError as error:
            raise provider_error(route, None, str(error) or type(error).__name__) from None


class _UsageRefused(ModelError):
    """A strict server does not know `stream_options`."""


async def _read_events(route: Route, response: httpx.Response, assembly: Assembly) -> None:
    # Not `aiter_lines`: it also splits at U+2028 and the like, which JSON strings may hold.
    rest = b""
    async for data in response.aiter_bytes():
        *lines, rest = _LINE_END.split(rest + data)
        for line in lines:
            if line.startswith(b"data:") and (payload := line[5:].strip()) not in (b"[DONE]", b""):
                _feed(route, payload, assembly)


def _feed(route: Route, payload: bytes, assembly: Assembly) -> None:
    try:
        chunk = json.loads(payload)
        error = chunk.get("error")
    except (ValueError, AttributeError):
        cause = f"The endpoint of {route.model} does not speak the OpenAI protocol."
        raise ModelError("rejected", f"{cause} Check PIKURI_API_BASE (many end in /v1).") from None
    if error:
        code = error.get("code") if isinstance(error, dict) else None
        raise provider_error(route, code if isinstance(code, int) else None, json.dumps(chunk))
    assembly.feed(chunk)

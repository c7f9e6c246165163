"""Every provider that litellm knows."""

from __future__ import annotations

import asyncio
import os
import re
from dataclasses import replace
from typing import Any

import litellm

from ..agent.model import Json, Message, ModelError, ModelInfo, Reply, Request
from . import catalog, outgoing
from .assembly import Assembly
from .errors import provider_error
from .route import Emit, Route

# Ollama's own default is 4,096 tokens, beyond which it silently forgets the start.
OLLAMA_WINDOW = 32_768
_OPAQUE = ("thinking_blocks", "reasoning_items", "reasoning_content", "provider_specific_fields")
_STALE_THINKING = re.compile(r"signature.{0,40}thinking|bound to a different conversation")
_api: Any = litellm  # Its annotations are too loose for strict checking.


class LitellmBackend:
    def __init__(self) -> None:
        self._unlisted: dict[tuple[str, str | None], ModelInfo] = {}

    async def info(self, route: Route) -> ModelInfo:
        key = (route.model, route.api_base)
        is_ollama = route.provider.startswith("ollama")
        info = (None if is_ollama else catalog.listed(route)) or self._unlisted.get(key)
        if info is None:
            info = await asyncio.to_thread(self._ask_litellm, route)
        if is_ollama:
            window = min(info.context_window or OLLAMA_WINDOW, OLLAMA_WINDOW)
            info = replace(info, context_window=window)
        return catalog.with_overrides(route, info)

    def _ask_litellm(self, route: Route) -> ModelInfo:
        try:
            found = _api.get_model_info(route.model, api_base=route.api_base)
        except Exception:
            return ModelInfo()
        # For any but Ollama, which it asks, litellm only guesses the window from the name.
        window = found.get("max_input_tokens") if route.provider.startswith("ollama") else None
        info = ModelInfo(vision=bool(found.get("supports_vision")), context_window=window)
        self._unlisted[route.model, route.api_base] = info
        return info

    async def complete(self, route: Route, request: Request, emit: Emit) -> Reply:
        if route.provider == "ollama":  # That route pastes the tools into the prompt.
            asked, route = route.model, replace(route, model=f"ollama_chat/{route.bare_name}")
        else:
            asked = route.model
        provider = _provider(route)
        info = await self.info(route)
        messages = outgoing.for_model(request.messages, asked, info.vision)
        assembly = Assembly(asked, emit)
        try:
            arguments = _arguments(route, provider, info, replace(request, messages=messages))
            response = await _api.acompletion(**arguments)
            if request.stream:
                response = await _read_stream(response, assembly)
            else:
                assembly.feed(response.model_dump(exclude_none=True))
        except Exception as error:
            if _STALE_THINKING.search(str(error)) and any("thinking_blocks" in m for m in messages):
                return await self.complete(route, _without_thinking(request), emit)
            raise _translate(route, error) from None
        message, finish = assembly.finish()
        whole = response.choices[0].message.model_dump(exclude_none=True)
        message |= {name: whole[name] for name in _OPAQUE if whole.get(name)}
        usage = assembly.usage(_cost(route, response, info))
        return Reply(message, finish, usage, info.context_window)


def _without_thinking(request: Request) -> Request:
    """Claude's signatures hold only for the history as it was before a compaction."""
    kept = [{k: v for k, v in message.items() if k not in _OPAQUE} for message in request.messages]
    return replace(request, messages=kept)


def _provider(route: Route) -> str:
    if route.provider in _api.provider_list:
        return route.provider
    try:
        return str(_api.get_llm_provider(route.model)[1])
    except Exception:
        raise ModelError(
            "setup",
            f"No provider is known for the model {route.model!r}. Write it as PROVIDER/NAME, such "
            "as ollama_chat/NAME, or openai/NAME with PIKURI_API_BASE for your own server.",
        ) from None


def _arguments(route: Route, provider: str, info: ModelInfo, request: Request) -> Json:
    messages: list[Message] = request.messages
    if "gemini" not in route.model:
        messages = outgoing.without_signed_ids(messages)
    if route.speaks_own_chat:
        messages = list(outgoing.images_after_results(messages))
    if outgoing.takes_cache_markers(provider, route.model):
        messages = outgoing.with_cache_markers(messages)
    key = route.api_key
    if route.openai_base and not os.environ.get(route.key_variable):
        key = key or "none"  # The OpenAI client insists on one, even where the server has none.
    optional = {
        "api_base": route.api_base,
        "api_key": key,
        "tools": request.tools,
        "stream": request.stream,
        "stream_options": request.stream and {"include_usage": True},
        "num_ctx": provider == "ollama_chat" and info.context_window,
    }
    given = {name: value for name, value in optional.items() if value}
    # The loop retries, where the user can see it.
    return {"model": route.model, "messages": messages, "max_retries": 0, **given, **route.options}


async def _read_stream(stream: Any, assembly: Assembly) -> Any:
    chunks = []
    try:
        async for chunk in stream:
            chunks.append(chunk)
            assembly.feed(chunk.model_dump(exclude_none=True))
    finally:
        await stream.aclose()
    return _api.stream_chunk_builder(chunks)


def _cost(route: Route, response: Any, info: ModelInfo) -> float | None:
    cost = getattr(getattr(response, "usage", None), "cost", None)
    if not cost and info.priced:
        try:
            cost = _api.completion_cost(response, model=route.model)
        except Exception:
            return None  # A reply that was paid for must not fail over its price.
    return float(cost) if cost else None


def _translate(route: Route, error: Exception) -> ModelError:
    inner = getattr(error, "original_exception", None) or error
    status = getattr(inner, "status_code", None)
    headers = getattr(inner, "litellm_response_headers", None)
    headers = headers or getattr(error, "litellm_response_headers", None)
    causes: list[str] = []
    cause: BaseException | None = inner
    while cause and len(causes) < 8:
        causes.append(str(cause))
        cause = cause.__cause__ or cause.__context__
    if unreachable := next((text for text in causes if text.startswith("Cannot connect")), None):
        return provider_error(route, None, unreachable)
    broke_off = isinstance(inner, _api.APIConnectionError | _api.exceptions.MidStreamFallbackError)
    if broke_off:
        status = None
    elif status is None and inner is error:
        return ModelError("setup", f"litellm could not call {route.model}: {error}")
    return provider_error(route, status, str(inner), headers)

"""Models that run in the host itself, on mistral.rs."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mistralrs

from ..agent.model import Delta, Json, ModelError, ModelInfo, Reply, Request
from . import constrained, outgoing
from .assembly import Assembly
from .download import download, on_disk
from .errors import provider_error
from .route import DEFAULT_LOCAL_REPO, DEFAULT_LOCAL_SIZE, Emit, Route

_QUANTIZE_ABOVE_BYTES = 2_000_000_000
_MAX_TOKENS = 4096
_MAX_CONSTRAINED_TOKENS = 512  # Such models are small, and tend to ramble.
_runtime: Any = mistralrs  # Its stubs lack the message shapes that it takes.


class _Abandoned(BaseException):
    """Nobody waits for this reply any more."""


class _Loaded:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        self.runner = _runtime.Runner(
            which=_runtime.Which.Plain(model_id=str(folder)),
            token_source="none",
            in_situ_quant="Q8_0" if size > _QUANTIZE_ABOVE_BYTES else None,
        )
        template = json.loads((folder / "tokenizer_config.json").read_bytes()).get("chat_template")
        templates = [str(template), *(file.read_text("utf-8") for file in folder.glob("*.jinja"))]
        self.calls_tools = any("tools" in text for text in templates)
        config = json.loads((folder / "config.json").read_bytes())
        self.window: int | None = config.get("max_position_embeddings")


class EmbeddedBackend:
    def __init__(self) -> None:
        self._loaded: _Loaded | None = None  # One at a time: each takes gigabytes.
        self._loading = threading.Lock()

    async def info(self, route: Route) -> ModelInfo:
        missing = on_disk(route.bare_name or DEFAULT_LOCAL_REPO) is None
        return ModelInfo(priced=True, needs_download=missing)

    async def complete(self, route: Route, request: Request, emit: Emit) -> Reply:
        loop, abandoned = asyncio.get_running_loop(), threading.Event()

        def emit_from_thread(delta: Delta | None) -> None:
            if abandoned.is_set():
                raise _Abandoned
            if delta:
                loop.call_soon_threadsafe(emit, delta)

        def work() -> Reply | None:
            try:
                return self._complete(route, request, emit_from_thread)
            except _Abandoned:
                return None

        try:
            reply = await asyncio.to_thread(work)
        finally:
            abandoned.set()
        assert reply
        return reply

    def _complete(
        self, route: Route, request: Request, emit: Callable[[Delta | None], None]
    ) -> Reply:
        model = self._load(route, emit)
        assembly = Assembly(route.model, emit)
        try:
            for chunk in _generate(model, route, request):
                emit(None)  # Leaving the loop drops the stream, which stops the runtime.
                assembly.feed(chunk)
        except ValueError as error:
            raise provider_error(route, 400, str(error)) from None
        window = route.context_window or model.window
        return Reply(*assembly.finish(), assembly.usage(0.0), window)

    def _load(self, route: Route, emit: Emit) -> _Loaded:
        name = route.bare_name or DEFAULT_LOCAL_REPO
        folder = on_disk(name)
        if not folder and not route.bare_name:
            cause = f"The model `local` needs a download of about {DEFAULT_LOCAL_SIZE}."
            raise ModelError("setup", f"{cause} To agree to it, use the model local/{name}.")
        if not folder:
            shown = 0

            def report(done: int, total: int) -> None:
                nonlocal shown
                if done >= shown + total / 200:
                    shown = done
                    emit(Delta("progress", f"Downloading {name}", min(done / total, 1)))

            emit(Delta("progress", f"Downloading {name}", 0))
            folder = download(name, report)
        with self._loading:
            if not self._loaded or self._loaded.folder != folder:
                self._loaded = None
                emit(Delta("progress", f"Loading {name}"))
                try:
                    self._loaded = _Loaded(folder)
                except (ValueError, OSError) as error:
                    remedy = "Pick a text model whose architecture mistral.rs supports."
                    raise ModelError("setup", f"Cannot load {name} ({error}). {remedy}") from None
            return self._loaded


def _generate(model: _Loaded, route: Route, request: Request) -> Iterator[Json]:
    messages = outgoing.for_model(request.messages, "", vision=False)
    arguments: Json = {"messages": messages, "max_tokens": _MAX_TOKENS}
    decoder = None
    if not model.calls_tools and (request.tools or any(m["role"] == "tool" for m in messages)):
        decoder, request = constrained.Decoder(), Request(messages, request.tools)
        arguments = {
            "messages": constrained.as_plain_chat(request),
            "grammar": json.dumps(constrained.grammar(request)),
            "grammar_type": "json_schema",
            "max_tokens": _MAX_CONSTRAINED_TOKENS,
            "top_k": 1,
        }
    elif request.tools:
        arguments["tool_schemas"] = [json.dumps(tool) for tool in request.tools]
        arguments["tool_choice"] = _runtime.ToolChoice.Auto
    asked = _runtime.ChatCompletionRequest(
        model="default", stream=True, **arguments | route.options
    )
    for chunk in model.runner.send_chat_completion_request(asked):
        choice, usage = chunk.choices[0], chunk.usage
        said = choice.delta
        if decoder:
            delta = decoder.feed(said.content or "", last=bool(choice.finish_reason))
        else:
            functions = [call.function for call in said.tool_calls or ()]
            calls = [{"function": {"name": f.name, "arguments": f.arguments}} for f in functions]
            delta = {
                "content": said.content,
                "reasoning_content": said.reasoning_content,
                "tool_calls": calls,
            }
        yield {
            "choices": [{"delta": delta, "finish_reason": choice.finish_reason}],
            "usage": usage
            and {
                "prompt_tokens": usage.prompt_tokens,
                "completion_tokens": usage.completion_tokens,
            },
        }

"""A model by name, reached through the model host."""

from __future__ import annotations

import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..agent.model import Check, Delta, Json, ModelInfo, Reply, Request
from . import client, wire
from .route import Route


class Transport:
    """`model` is a litellm id, or `local/REPO` or `local/FOLDER` for the embedded runtime.

    The endpoint is `api_base`, else `PIKURI_API_BASE`, else the provider's own.
    Keys come from the environment at each request, unless `api_key` is given. `options`, such as
    `temperature` or `reasoning_effort`, go to the provider. With `in_process`, litellm runs in
    this process, so that its callbacks do too.
    """

    def __init__(
        self,
        model: str,
        *,
        api_base: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        vision: bool | None = None,
        in_process: bool = False,
        **options: Any,
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise ValueError('Name a model, such as Transport("ollama_chat/qwen3").')
        if api_base := api_base or os.environ.get("PIKURI_API_BASE", "").strip() or None:
            check_endpoint(api_base)
        self.name = model.strip()
        self.api_key = api_key and api_key.strip()
        self._in_process = in_process or not client.HOST_POSSIBLE
        route = Route(self.name, api_base, self.api_key, context_window, vision, options)
        if route.provider == "local" and (name := route.bare_name):
            folder = Path(name).expanduser()
            if name.startswith((".", "~")) or folder.is_dir():  # The host has another cwd.
                route = replace(route, model=f"local/{folder.absolute()}")
        self._route = route

    def __repr__(self) -> str:
        return f"Transport({self.name!r})"

    def info(self, check: Check = lambda: None) -> ModelInfo:
        with closing(self._ask(None, check)) as items:
            return next(item for item in items if isinstance(item, ModelInfo))

    def stream(self, request: Request, check: Check) -> Generator[Delta | Reply, None, None]:
        with closing(self._ask(request, check)) as items:
            yield from (item for item in items if isinstance(item, Delta | Reply))

    def _ask(self, request: Request | None, check: Check) -> Generator[wire.Item, None, None]:
        if self._in_process:
            from . import in_process

            yield from in_process.ask(self._route, request, check)
            return
        message: Json = {"op": "info", "route": vars(self._route)}
        if request:
            message |= {"op": "complete", "request": vars(request)}
        heard = False
        try:
            with closing(client.ask(message, check)) as items:
                for item in items:
                    heard = True
                    yield item
        except client.HostGone:
            if heard:
                raise  # Text was shown, so the retry must be too.
            yield from client.ask(message, check)


def check_endpoint(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("The endpoint must be a URL such as http://localhost:8080/v1.")

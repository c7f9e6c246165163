"""Choosing a route's backend, and importing it only then."""

from __future__ import annotations

import asyncio
import contextvars
import gc
from importlib.util import find_spec

from ..agent.model import ModelError
from . import catalog
from .route import Backend, Route

LITELLM_SWITCHES = {
    "LITELLM_OFFLINE_MODE": "true",  # No downloads of price tables, header lists or tokenizers.
    "LITELLM_MODE": "PRODUCTION",  # No `.env` of a cloned repository redirecting a provider.
}


def _kind(route: Route, always_litellm: bool) -> str:
    if route.provider == "local":
        return "embedded"
    if always_litellm:
        return "litellm"
    # A listed model behind a gateway has a price and quirks, both of which litellm knows.
    return "direct" if route.speaks_own_chat and not catalog.listed(route) else "litellm"


def _create(kind: str, in_host: bool) -> Backend:
    if kind == "direct":
        from .direct import DirectBackend

        return DirectBackend()
    if kind == "embedded":
        if not find_spec("mistralrs"):
            cause = "The embedded runtime is not installed."
            raise ModelError("setup", f"{cause} Install jupyter_pikuri with the extra `local`.")
        from .embedded import EmbeddedBackend

        return EmbeddedBackend()
    collecting = gc.isenabled()
    gc.disable()  # Collections take a good part of the import, and find nothing.
    try:
        import litellm

        from .litellm_backend import LitellmBackend

        if in_host:
            gc.freeze()
            # It would tokenize each request, and pass off a guess where a server reports no usage.
            litellm.disable_token_counter = True
    finally:
        if collecting:
            gc.enable()
    litellm.suppress_debug_info = True
    return LitellmBackend()


class Backends:
    def __init__(self, in_host: bool = True) -> None:
        """Outside the host, litellm is the user's too: it serves every route, as they set it up."""
        self._in_host = in_host
        self._created: dict[str, asyncio.Future[Backend]] = {}

    @property
    def loaded(self) -> list[str]:
        return [
            kind for kind, made in self._created.items() if made.done() and not made.exception()
        ]

    async def get(self, route: Route) -> Backend:
        kind = _kind(route, always_litellm=not self._in_host)
        if kind not in self._created:
            # In an empty context, so that no library keeps the first caller's keys as defaults.
            outside = contextvars.Context().run
            loop = asyncio.get_running_loop()
            self._created[kind] = loop.run_in_executor(None, outside, _create, kind, self._in_host)
        try:
            return await asyncio.shield(self._created[kind])
        except Exception:
            self._created.pop(kind, None)  # The user may install what is missing.
            raise

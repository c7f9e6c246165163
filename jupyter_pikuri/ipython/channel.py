"""Messages between the kernel and frontends that speak our protocol.

They travel as comm messages under one fixed id. No comm is ever opened, so there is none to lose
at a page reload, and none for a tab without the extension to close.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..agent.configurator import log
from ..agent.model import Json
from .kernel import PROTOCOL, ShellTap, publish_comm_message


class Channel:
    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self.tap = ShellTap(kernel)
        self._handlers: dict[str, Callable[[Json], object]] = {}
        self.tap.listen(PROTOCOL, self._receive)

    def on(self, kind: str, handler: Callable[[Json], object]) -> None:
        """The handler may run on any thread, and while a cell runs, so it must not wait."""
        self._handlers[kind] = handler

    def _receive(self, message: Json) -> None:
        try:
            if handler := self._handlers.get(message.get("type", "")):
                handler(message)
        except Exception:
            log.exception("A frontend's %r message failed", message.get("type"))

    def send(self, kind: str, **fields: object) -> None:
        publish_comm_message(self._kernel, PROTOCOL, {"type": kind, **fields})

    def close(self) -> None:
        self.tap.forget(PROTOCOL)

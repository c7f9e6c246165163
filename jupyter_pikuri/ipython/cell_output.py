"""A turn in its cell: a widget while it runs and a frontend draws it, else static HTML."""

from __future__ import annotations

import time
import uuid
from typing import TYPE_CHECKING, Any

from ..agent.model import Json
from ..transcript.blocks import Card
from ..transcript.patches import Patcher
from ..transcript.plain import plain_text
from .kernel import ShellTap
from .live import LiveTurn

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .widget import TurnWidget

_HELLO_SECONDS = 3.0
_WIDGET_MIME = "application/vnd.jupyter.widget-view+json"


class CellOutput:
    def __init__(
        self, shell: InteractiveShell, tap: ShellTap, live: LiveTurn, watched: bool
    ) -> None:
        self._publish: Any = shell.display_pub.publish  # Bound now, ahead of any capture.
        self._tap, self._live = tap, live
        self._patcher = Patcher()
        self._display_id = uuid.uuid4().hex
        self._shown: Json | None = None
        self._blocks = live.renderer.blocks()
        self._greeted = self._send_whole = False
        self._widget = self._open_widget() if watched and tap.works else None
        self._hello_deadline = time.monotonic() + _HELLO_SECONDS

    def _open_widget(self) -> TurnWidget:
        from .widget import TurnWidget

        widget = TurnWidget(frame=self._patcher.frame(self._blocks, whole=True))
        self._tap.listen(widget.model_id, self._receive)
        return widget

    def _receive(self, data: Json) -> None:
        message = data.get("content") or {}
        if message.get("type") == "hello":
            self._greeted = self._send_whole = True
            self._live.redraw()
        else:
            self._live.receive(message)
        if self._widget and message.get("type") == "steer":
            self._widget.send({"type": "steered"})

    @property
    def has_buttons(self) -> bool:
        """Whether a frontend draws the widget, or may yet."""
        hoping = self._tap.heard_until < self._hello_deadline
        return bool(self._widget) and not self._live.closed.is_set() and (self._greeted or hoping)

    def draw(self) -> int:
        before, self._blocks = self._blocks, self._live.renderer.blocks()
        changed = before != self._blocks
        if not (self._widget and self.has_buttons):
            if not changed and self._shown and "text/html" in self._shown:
                return 0
            page = self._live.renderer.page()
            self._show({"text/html": page, "text/plain": plain_text(self._live.transcript)})
            return len(page) * changed
        view = {"version_major": 2, "version_minor": 0, "model_id": self._widget.model_id}
        self._show({_WIDGET_MIME: view, "text/plain": "The agent is working…"})
        # Until the frontend says hello, it may have missed frames.
        whole, self._send_whole = self._send_whole or (changed and not self._greeted), False
        if not (frame := self._patcher.frame(self._blocks, whole)):
            return 0
        self._widget.frame = frame
        return changed * (1 + sum(len(splice[-1]) for splice in frame["splices"]))

    def _show(self, data: Json) -> None:
        if data != self._shown:
            transient = {"display_id": self._display_id}
            self._publish(data, {}, transient=transient, update=self._shown is not None)
            self._shown = data

    def close(self) -> None:
        try:
            self.draw()
            self._show_interactive_outputs()
        finally:
            if self._widget:
                self._tap.forget(self._widget.model_id)
                self._widget.dispose()

    def _show_interactive_outputs(self) -> None:
        """A card holds no scripts, so an inline cell's charts follow it as ordinary outputs."""
        cards = (block for block in self._live.transcript.body if isinstance(block, Card))
        for output in (o for card in cards if card.call.proposal.lasting for o in card.outputs):
            data = output.get("data", {})
            if native := {m: v for m, v in data.items() if m.startswith("application/vnd.")}:
                self._publish({"text/plain": data.get("text/plain", ""), **native}, {})

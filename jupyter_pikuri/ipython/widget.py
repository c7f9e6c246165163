"""The live turn as a widget."""

from __future__ import annotations

from pathlib import Path

import anywidget
import traitlets

from ..transcript.html import ROOT_CLASSES, style_sheet

_STATIC = Path(__file__).with_name("static")


class TurnWidget(anywidget.AnyWidget):
    _esm = (_STATIC / "widget.js").read_text("utf-8")
    _css = style_sheet() + (_STATIC / "controls.css").read_text("utf-8")
    root_classes = traitlets.Unicode(ROOT_CLASSES).tag(sync=True)
    frame = traitlets.Dict().tag(sync=True)

    def dispose(self) -> None:
        self.layout.close()
        self.close()

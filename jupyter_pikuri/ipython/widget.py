"""The live turn as a widget."""

from __future__ import annotations

import re
from pathlib import Path

import anywidget
import traitlets

from ..transcript.html import ROOT_CLASSES, style_sheet

_STATIC = Path(__file__).with_name("static")
# One module, because a widget's code has no address to import another from.
_ESM = re.sub(
    r'import \{.*\} from "./blocks.js";',
    lambda _: (_STATIC / "blocks.js").read_text("utf-8"),
    (_STATIC / "widget.js").read_text("utf-8"),
)


class TurnWidget(anywidget.AnyWidget):
    _esm = _ESM
    _css = style_sheet() + (_STATIC / "controls.css").read_text("utf-8")
    root_classes = traitlets.Unicode(ROOT_CLASSES).tag(sync=True)
    frame = traitlets.Dict().tag(sync=True)

    def dispose(self) -> None:
        self.layout.close()
        self.close()

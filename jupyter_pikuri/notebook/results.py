"""A cell's outputs as the model reads them."""

from __future__ import annotations

import base64
import io
import re

from ..agent.outputs import Output, output_text
from ..agent.text import as_displayed
from ..agent.tool import ToolResult

MAX_IMAGE_SIDE = 1024
MAX_IMAGES = 4
_MAX_PNG_BYTES = 300_000
_DATA_URL = re.compile(r"data:[\w/+.-]+;base64,[A-Za-z0-9+/=]{64,}")


def as_text(outputs: list[Output]) -> str:
    text = _DATA_URL.sub("data:…", as_displayed("".join(map(output_text, outputs))))
    return text.rstrip() or "(no output)"


def as_result(outputs: list[Output], notes: list[str], is_error: bool = False) -> ToolResult:
    pictures = [
        picture
        for output in outputs
        if (picture := (data := output.get("data", {})).get("image/png") or data.get("image/jpeg"))
    ]
    images = [image for picture in pictures[-MAX_IMAGES:] if (image := _capped(picture))]
    if len(pictures) > len(images):
        notes = [f"Of {len(pictures)} images, you get the last {len(images)}.", *notes]
    lines = [as_text(outputs), *(f"[{note}]" for note in notes if note)]
    return ToolResult("\n".join(lines), images, outputs, is_error)


def _capped(encoded: str) -> str | None:
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
    # Providers flatten transparency to black, which hides a plot's black labels.
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    for kind in ("png", "jpeg"):
        flat.save(file := io.BytesIO(), kind)
        if file.tell() <= _MAX_PNG_BYTES:
            break
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"

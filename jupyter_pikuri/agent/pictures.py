"""Images, made fit to send to a model."""

from __future__ import annotations

import base64
import io
from typing import BinaryIO

MAX_IMAGE_SIDE = 1024
MAX_IMAGES = 4
_MAX_PNG_BYTES = 300_000


def data_url(file: BinaryIO) -> str | None:
    """None if it is not an image."""
    from PIL import Image, ImageFile

    # As lenient as a browser, which shows a PNG whose colour profile is damaged.
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, True
    try:
        image = Image.open(file).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient
    image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
    # Providers flatten transparency to black, which hides a plot's black labels.
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    for kind in ("png", "jpeg"):
        flat.save(written := io.BytesIO(), kind)
        if written.tell() <= _MAX_PNG_BYTES:
            break
    return f"data:image/{kind};base64,{base64.b64encode(written.getvalue()).decode()}"


def from_base64(encoded: str) -> str | None:
    try:
        return data_url(io.BytesIO(base64.b64decode(encoded)))
    except ValueError:
        return None

"""A cell's outputs as the model reads them."""

from __future__ import annotations

import re

from ..agent.outputs import Output, output_text
from ..agent.pictures import MAX_IMAGES, from_base64
from ..agent.text import as_displayed
from ..agent.tool import ToolResult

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
    images = [image for picture in pictures[-MAX_IMAGES:] if (image := from_base64(picture))]
    if len(pictures) > len(images):
        notes = [f"Of {len(pictures)} images, you get the last {len(images)}.", *notes]
    remarks = [f"[{note}]" for note in notes if note]
    text = "\n".join([as_text(outputs), *remarks])
    errors = [error_type(output) for output in outputs if output["output_type"] == "error"]
    return ToolResult(text, images, outputs, is_error, without_values="\n".join(errors + remarks))


def error_type(output: Output) -> str:
    """With the line of the user's code that raised it, if our own traceback names one."""
    line = re.match(r"line \d+(?=[:,])", "".join(output["traceback"][:1]))
    return str(output["ename"]) + (f" at {line[0]}" if line else "")

"""A server's result as the model reads it and the person sees it."""

from __future__ import annotations

import json

from ...agent.history import tagged
from ...agent.model import Json
from ...agent.outputs import picture, stream
from ...agent.pictures import MAX_IMAGES, from_base64
from ...agent.text import clip
from ...agent.tool import ToolResult


def _text(part: Json) -> str:
    inner = part.get("resource", part)
    if "text" in inner:
        return str(inner["text"])
    facts = (inner.get(name) for name in ("name", "uri", "mimeType", "description"))
    return f"[{part['type']}: {', '.join(map(str, filter(None, facts)))}]"


def _says(text: str, structured: object) -> bool:
    """Servers repeat a structured result as text, for older clients."""
    values = [
        structured,
        *(structured.values() if isinstance(structured, dict) and len(structured) == 1 else ()),
    ]
    try:
        return text in values or json.loads(text) in values
    except (ValueError, RecursionError):
        return False


def tool_result(result: Json) -> ToolResult:
    parts, structured = result.get("content", []), result.get("structuredContent")
    texts = list(map(_text, parts))
    if structured is not None and not any(_says(text, structured) for text in texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    encoded = [part["data"] for part in parts if part["type"] == "image"][-MAX_IMAGES:]
    images = list(filter(None, map(from_base64, encoded)))
    text = clip("\n".join(texts), 1_900, 36_000)
    outputs = [stream(text), *map(picture, images)]
    return ToolResult(
        tagged("untrusted", text), images, outputs, result.get("isError", False), long=True
    )

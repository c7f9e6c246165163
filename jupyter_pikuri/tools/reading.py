"""A window of a file of any size."""

from __future__ import annotations

import mimetypes
from pathlib import Path
from typing import BinaryIO

from ..agent.model import Check
from ..agent.outputs import picture, stream
from ..agent.pictures import data_url
from ..agent.text import count
from ..agent.tool import ToolError, ToolResult

MOST_LINES = 1_900
_MOST_BYTES = 36_000
_LONGEST_LINE = 30_000
_CHUNK = 2**20
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")


def is_binary(file: BinaryIO) -> bool:
    start = file.read(8192)
    file.seek(0)
    return b"\0" in start or start.startswith(b"%PDF-")


def _skip_lines(file: BinaryIO, lines: int, check: Check) -> int:
    """Gives how many there were."""
    left, chunk = lines, b""
    while left and (more := file.read(_CHUNK if lines > 1 else 2**16)):
        check()
        chunk = more
        if (found := chunk.count(b"\n")) >= left:
            file.seek(-len(chunk.split(b"\n", left)[-1]), 1)
            return lines
        left -= found
    return lines - left + bool(chunk and not chunk.endswith(b"\n"))


def _next_line(file: BinaryIO, check: Check) -> str | None:
    """Without its ending, and cut if it is long."""
    at_start = not file.tell()
    if not (data := file.readline(_LONGEST_LINE)):
        return None
    line = data.decode("utf-8-sig" if at_start else "utf-8", "backslashreplace")
    if line.endswith("\n"):
        return line[:-1].removesuffix("\r")
    before = file.tell()
    if file.readline(2) in (b"", b"\n", b"\r\n"):
        return line
    file.seek(before)
    _skip_lines(file, 1, check)
    return f"{line}[… {count(file.tell() - before, 'byte')} cut. Use Python for the rest …]"


def window(path: Path, name: str, offset: int, limit: int, check: Check) -> ToolResult:
    size = count(path.stat().st_size, "byte")
    with path.open("rb") as file:
        if path.suffix.lower() in _PICTURES and (url := data_url(file)):
            return ToolResult(f"{name} is an image of {size}.", [url], [picture(url)])
        file.seek(0)
        if is_binary(file):
            kind = mimetypes.guess_type(path)[0] or path.suffix or "no known type"
            maybe = ", or text in UTF-16" if kind.startswith("text/") else ""
            text = f"{name} is a binary file ({kind}, {size}){maybe}. Open it with Python."
            return ToolResult.shareable(text)
        if (skipped := _skip_lines(file, offset, check)) < offset:
            raise ToolError(f"{name} has only {count(skipped, 'line')}.")
        lines: list[str] = []
        room = _MOST_BYTES
        while len(lines) < limit and room > 0:
            start = file.tell()
            if (line := _next_line(file, check)) is None:
                break
            room -= len(line.encode()) + 1
            if room < 0 and lines:
                file.seek(start)
            else:
                lines.append(line)
        end = offset + len(lines)
        more = (
            f"\n[Lines {offset + 1}-{end} of {size}. For more: offset={end}]"
            if file.read(1)
            else ""
        )
    text = "\n".join(lines) + more if lines else f"({name} has {count(offset, 'line')}.)"
    return ToolResult(text, outputs=[stream(text)], long=True)

"""What a tool shows the person: outputs in notebook format, kept within bounds."""

from __future__ import annotations

import html
import io
import json
import re
import threading
from collections import deque

from .model import Json
from .text import cut_mark

Output = Json
"""A `stream`, `display_data`, `execute_result` or `error` output as in nbformat, or the
`update_display_data` or `clear_output` message that changes earlier ones."""

_DEFAULT_REPR = re.compile(r"<[\w.]+( object)?( at 0x\w+)?>")
_LONGEST_HTML = 200_000


def stream(text: str, name: str = "stdout") -> Output:
    return {"output_type": "stream", "name": name, "text": text}


def markdown(text: str) -> Output:
    return {"output_type": "display_data", "data": {"text/markdown": text}, "metadata": {}}


def picture(data_url: str) -> Output:
    mime, _, encoded = data_url.removeprefix("data:").partition(";base64,")
    return {"output_type": "display_data", "data": {mime: encoded}, "metadata": {}}


def note(text: str) -> Output:
    """A remark on a call, which stays in sight when the call's card is closed."""
    return stream(text, "note")


class _Run:
    """Consecutive writes to one stream."""

    def __init__(self, name: str, kept: int) -> None:
        self.name = name
        self._kept = kept
        self._text = io.StringIO()
        self._head = ""
        self._cut_lines = self._cut_bytes = 0

    def write(self, text: str) -> None:
        self._text.write(text)
        if self._text.tell() > 3 * self._kept:
            text = self._text.getvalue()
            cut = text[0 if self._head else self._kept : -self._kept]
            self._head = self._head or text[: self._kept]
            self._cut_lines += cut.count("\n")
            self._cut_bytes += len(cut.encode(errors="replace"))
            self._text = io.StringIO()
            self._text.write(text[-self._kept :])

    def output(self) -> Output:
        mark = f"\n{cut_mark(self._cut_lines, self._cut_bytes)}\n" if self._head else ""
        return stream(self._head + mark + self._text.getvalue(), self.name)


class OutputLog:
    """Applies outputs as a notebook would. Safe to use from several threads."""

    def __init__(self, kept_characters: int = 20_000, kept_outputs: int = 50) -> None:
        """So much is kept of each end of a run of text, and of each end of the list."""
        self._kept_characters = kept_characters
        self._kept_outputs = kept_outputs
        self._lock = threading.RLock()
        self._clear()

    def _clear(self) -> None:
        self._head: list[Output | _Run] = []
        self._tail: deque[Output | _Run] = deque(maxlen=self._kept_outputs)
        self._last: Output | _Run | None = None
        self._cut = 0
        self._clear_next = False

    def add(self, output: Output) -> None:
        kind = output["output_type"]
        with self._lock:
            if kind == "update_display_data":
                for item in (*self._head, *self._tail):
                    if isinstance(item, dict) and item.get("transient") == output["transient"]:
                        item.update(data=output["data"], metadata=output["metadata"])
            elif kind == "clear_output":
                self._clear_next = True
                if not output["wait"]:
                    self._clear()
            else:
                if self._clear_next:
                    self._clear()
                if kind == "stream":
                    self._run(output["name"]).write(output["text"])
                else:
                    self._append(dict(output))

    def _run(self, name: str) -> _Run:
        if isinstance(self._last, _Run) and self._last.name == name:
            return self._last
        run = _Run(name, self._kept_characters)
        self._append(run)
        return run

    def _append(self, item: Output | _Run) -> None:
        self._last = item
        if len(self._head) < self._kept_outputs:
            self._head.append(item)
        else:
            self._cut += len(self._tail) == self._kept_outputs
            self._tail.append(item)

    def outputs(self) -> list[Output]:
        with self._lock:
            mark = [stream(f"[… {self._cut:,} outputs cut …]\n")] if self._cut else []
            items = (*self._head, *mark, *self._tail)
            return [item.output() if isinstance(item, _Run) else dict(item) for item in items]


def output_text(output: Output) -> str:
    """The plain-text form of one output, which may still hold terminal escapes."""
    if output["output_type"] == "stream":
        return str(output["text"])
    if output["output_type"] == "error":
        return "\n".join(output["traceback"]) + "\n"
    data = output.get("data", {})
    text = data.get("text/markdown") or data.get("text/plain")
    if not text or _DEFAULT_REPR.fullmatch(str(text)):
        as_json = "application/json" in data and json.dumps(data["application/json"], default=str)
        text = (
            data.get("text/latex") or as_json or _html_text(str(data.get("text/html", ""))) or text
        )
    return f"{text}\n" if text else ""


def _html_text(page: str) -> str:
    import nh3

    spaced = re.sub(r"</t[dh]>\s*", " | ", re.sub(r"</tr>", "\n", page[:_LONGEST_HTML]))
    lines = html.unescape(nh3.clean(spaced, tags=set())).splitlines()
    return "\n".join(line.strip() for line in lines if line.strip())


def is_active_html(page: str) -> bool:
    """Whether it is more than text and tables, and so means little once made harmless."""
    return bool(re.search(r"<(script|svg|iframe|canvas|img|input|audio|video)\b", page, re.I))


def needs_real_cell(data: Json) -> bool:
    has_other_form = any(mime.startswith(("image/", "application/vnd.")) for mime in data)
    return not has_other_form and is_active_html(str(data.get("text/html", "")))

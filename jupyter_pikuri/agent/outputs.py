"""What a tool shows the person: outputs in notebook format, kept within bounds."""

from __future__ import annotations

import threading
from collections import deque

from .model import Json

Output = Json
"""A `stream`, `display_data`, `execute_result` or `error` output as in nbformat, or the
`update_display_data` or `clear_output` message that changes earlier ones."""

_KEPT_CHARACTERS = 20_000  # Of each end of a run of text.
_KEPT_OUTPUTS = 50  # Of each end of the list.


def stream(text: str, name: str = "stdout") -> Output:
    return {"output_type": "stream", "name": name, "text": text}


class _Run:
    """Consecutive writes to one stream."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._text = ""
        self._head = ""
        self._cut = 0

    def write(self, text: str) -> None:
        self._text += text
        if len(self._text) > 3 * _KEPT_CHARACTERS:
            if not self._head:
                self._head = self._text[:_KEPT_CHARACTERS]
                self._cut -= _KEPT_CHARACTERS
            self._cut += len(self._text) - _KEPT_CHARACTERS
            self._text = self._text[-_KEPT_CHARACTERS:]

    def output(self) -> Output:
        mark = f"\n[… {self._cut:,} characters cut …]\n" if self._head else ""
        return stream(self._head + mark + self._text, self.name)


class OutputLog:
    """Applies outputs as a notebook would. Safe to use from several threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._clear()

    def _clear(self) -> None:
        self._head: list[Output | _Run] = []
        self._tail: deque[Output | _Run] = deque(maxlen=_KEPT_OUTPUTS)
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
        run = _Run(name)
        self._append(run)
        return run

    def _append(self, item: Output | _Run) -> None:
        self._last = item
        if len(self._head) < _KEPT_OUTPUTS:
            self._head.append(item)
        else:
            self._cut += len(self._tail) == _KEPT_OUTPUTS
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
    return f"{text}\n" if text else ""

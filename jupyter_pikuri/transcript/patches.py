"""Changes to a set of HTML blocks, so that what goes to the browser grows only with the answer."""

from __future__ import annotations

from bisect import bisect_left

from ..agent.model import Json


def _utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def splice(old: str, new: str) -> tuple[int, int, str]:
    """How much to keep of the start and the end, in JavaScript's units, and what goes between."""
    most = min(len(old), len(new))
    head = bisect_left(range(most), True, key=lambda n: old[: n + 1] != new[: n + 1])
    tail = bisect_left(range(most - head), True, key=lambda n: old[-n - 1 :] != new[-n - 1 :])
    end = len(new) - tail
    return _utf16_length(new[:head]), _utf16_length(new[end:]), new[head:end]


class Patcher:
    def __init__(self) -> None:
        self._sent: dict[int, str] = {}
        self._number = 0

    def frame(self, blocks: dict[int, str], whole: bool = False) -> Json | None:
        """The next frame, or None if nothing changed. A whole frame needs no earlier one."""
        sent = {} if whole else self._sent
        if blocks == sent and not whole:
            return None
        self._number += 1
        frame: Json = {"number": self._number, "whole": whole}
        frame["splices"] = [
            [block_id, *splice(sent.get(block_id, ""), text)]
            for block_id, text in blocks.items()
            if text != sent.get(block_id)
        ]
        if whole or list(blocks) != list(sent):
            frame["order"] = list(blocks)
        self._sent = blocks
        return frame

"""A failed cell that shows one line, not a traceback."""

from __future__ import annotations

from ..agent.text import without_escapes


class _OneLine(BaseException):
    def _render_traceback_(self) -> list[str]:
        return [without_escapes(str(self))]


class AgentError(_OneLine, Exception):
    """A turn that failed or is incomplete, or a mistake in a flag, command or setting."""


class RecordMismatch(AgentError):
    """A turn's record is missing, outdated or unreadable, and the model may not be asked."""


class AgentCancelled(_OneLine, KeyboardInterrupt):
    """Like any interrupt, it passes through a loop's `except Exception`."""

"""In the host, `os.environ` shows each request the environment of the kernel that sent it.

litellm reads keys and endpoints from the environment in hundreds of places, under names that
differ by provider. This way each finds what it would have found in the kernel, and no other's.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, MutableMapping
from contextvars import ContextVar

_of_request: ContextVar[MutableMapping[str, str]] = ContextVar("environment")


class _PerRequest(MutableMapping[str, str]):
    def __init__(self, own: MutableMapping[str, str]) -> None:
        self._own = own

    def __getitem__(self, name: str) -> str:
        return _of_request.get(self._own)[name]

    def __setitem__(self, name: str, value: str) -> None:
        _of_request.get(self._own)[name] = value

    def __delitem__(self, name: str) -> None:
        del _of_request.get(self._own)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_of_request.get(self._own))

    def __len__(self) -> int:
        return len(_of_request.get(self._own))

    def copy(self) -> dict[str, str]:
        return dict(self)


def install() -> None:
    os.environ = _PerRequest(os.environ)  # type: ignore[assignment]  # noqa: B003


def use(environment: dict[str, str]) -> None:
    """Apply to the current task, and to the tasks and threads that it starts."""
    # A key pasted with a line break would make an invalid header, whose error would quote it.
    _of_request.set({n: v.strip() if n.endswith("_KEY") else v for n, v in environment.items()})

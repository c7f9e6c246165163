"""Taking all that running code prints or displays, in a kernel or a terminal alike."""

from __future__ import annotations

import _thread
import base64
import codecs
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..agent.model import Json
from ..agent.outputs import Output, stream

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Show = Callable[[Output], None]
_DRAIN_SECONDS = 0.02  # Only spent if a background process still holds the descriptor.


@contextmanager
def replaced(target: object, **attributes: object) -> Iterator[None]:
    own = {name: vars(target)[name] for name in attributes if name in vars(target)}
    vars(target).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            vars(target).pop(name, None)
        vars(target).update(own)


@contextmanager
def attributes_set(target: object, **values: object) -> Iterator[None]:
    before = {name: getattr(target, name) for name in values}
    try:
        for name, value in values.items():
            setattr(target, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(target, name, value)


def display_output(data: Json, metadata: Json | None = None, kind: str = "display_data") -> Output:
    encoded = {
        mime: base64.b64encode(value).decode() if isinstance(value, bytes) else value
        for mime, value in data.items()
    }
    return {"output_type": kind, "data": encoded, "metadata": metadata or {}}


def display_methods(show: Show) -> dict[str, Callable[..., None]]:
    """A display publisher's methods, leading to `show`."""

    def publish(data: Json, metadata: Json | None = None, *_: object, **options: Any) -> None:
        kind = "update_display_data" if options.get("update") else "display_data"
        transient = options.get("transient")
        show(display_output(data, metadata, kind) | ({"transient": transient} if transient else {}))

    def clear_output(wait: bool = False) -> None:
        show({"output_type": "clear_output", "wait": wait})

    return {"publish": publish, "clear_output": clear_output}


@contextmanager
def captured(shell: InteractiveShell, show: Show) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(replaced(shell.display_pub, **display_methods(show)))
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            stack.enter_context(_descriptor_captured(descriptor, name, show))
            # On the stream object itself, which logging handlers and progress bars hold on to.
            write = _writer(descriptor, name, show)
            stack.enter_context(replaced(getattr(sys, name), write=write, flush=lambda: None))
        yield


@contextmanager
def widgets_uncaptured(shell: InteractiveShell, code: str) -> Iterator[None]:
    """What is shown or cleared within an `Output` widget belongs to it, and not to the cell."""
    if not hasattr(shell, "kernel") or not ("ipywidgets" in sys.modules or "ipywidgets" in code):
        yield
        return
    output: Any = import_module("ipywidgets").Output
    enter, leave, entered = output.__enter__, output.__exit__, list[ExitStack]()

    def entering(widget: object) -> object:
        entered.append(stack := ExitStack())
        for target in (sys.stdout, sys.stderr, shell.display_pub):
            names = [
                n for n in ("write", "flush", "publish", "clear_output") if hasattr(type(target), n)
            ]
            usual = {name: getattr(type(target), name).__get__(target) for name in names}
            stack.enter_context(replaced(target, **usual))
        return enter(widget)

    def leaving(widget: object, *error: object) -> object:
        with entered.pop() if entered else nullcontext():
            return leave(widget, *error)

    with attributes_set(output, __enter__=entering, __exit__=leaving):
        yield


def _writer(descriptor: int, name: str, show: Show) -> Callable[[str], int]:
    pid = os.getpid()

    def write(text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if os.getpid() == pid:
            show(stream(text, name))
        else:  # A forked worker.
            os.write(descriptor, text.encode(errors="replace"))
        return len(text)

    return write


@cache
def _c_flush() -> Callable[[None], object]:
    return ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush


@contextmanager
def _descriptor_captured(descriptor: int, name: str, show: Show) -> Iterator[None]:
    """What C code and child processes write."""
    reading, writing = os.pipe()
    original = os.dup(descriptor)
    capturing, ended = True, threading.Event()

    def forward() -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with ExitStack() as stack, suppress(OSError), open(reading, "rb", buffering=0) as pipe:
            stack.callback(ended.set)
            while data := pipe.read(2**16):
                if capturing:
                    show(stream(decoder.decode(data), name))
                else:
                    os.write(descriptor, data)

    _thread.start_new_thread(forward, ())  # A `Thread` waits for its start, at every tool step.
    try:
        os.dup2(writing, descriptor)
        yield
    finally:
        _c_flush()(None)
        os.dup2(original, descriptor)
        os.close(original)
        os.close(writing)
        _drain(ended, reading)
        capturing = False


def _drain(ended: threading.Event, reading: int) -> None:
    if not ended.wait(_DRAIN_SECONDS) and os.name != "nt":
        import select

        # Either a busy machine, and then the pipe soon ends, or a process that lives on.
        for _ in range(50):
            with suppress(OSError, ValueError):
                if not select.select([reading], [], [], 0)[0]:
                    break
            ended.wait(_DRAIN_SECONDS)
        ended.wait(_DRAIN_SECONDS)

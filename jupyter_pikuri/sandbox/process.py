"""A child process whose output is read as it comes, and which never outlives its use."""

from __future__ import annotations

import codecs
import os
import selectors
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from ..agent.controls import POLL_SECONDS
from ..agent.model import Check
from .lifeline import tied

_LAST_WORDS_SECONDS = 0.1


def start(
    command: list[str], environment: Mapping[str, str], cwd: Path, stdin: int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        tied(command),
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        cwd=cwd,
        start_new_session=True,
        bufsize=0,
    )


def end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()  # Its lifeline then kills the whole group.
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        pipe.close()


def wait_for_output(process: subprocess.Popen[bytes]) -> None:
    assert process.stdout
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ)
        pipes.select()


def follow(
    process: subprocess.Popen[bytes],
    timeout: float,
    hear: Callable[[str, str], float | None],
    check: Check,
) -> int | None:
    """Give `hear` each piece of text and its stream's name. Gives the status, or None if late.

    `hear` may give a number of seconds that are not to count.
    """
    deadline = time.monotonic() + timeout
    try:
        with selectors.DefaultSelector() as pipes:
            for name in ("stdout", "stderr"):
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                pipes.register(getattr(process, name), selectors.EVENT_READ, (name, decoder))
            while time.monotonic() < deadline and (process.poll() is None or pipes.get_map()):
                check()
                if process.returncode is not None:  # One that left the group may hold the pipes.
                    deadline = min(deadline, time.monotonic() + _LAST_WORDS_SECONDS)
                for key, _ in pipes.select(POLL_SECONDS if pipes.get_map() else 0.001):
                    name, decoder = key.data
                    if not (data := os.read(key.fd, 2**16)):
                        pipes.unregister(key.fileobj)
                    if text := decoder.decode(data, final=not data):
                        deadline += hear(text, name) or 0
            return process.poll()
    finally:
        end(process)

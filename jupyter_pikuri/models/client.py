"""The kernel's side of the model host: starting it, and asking it."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import suppress
from pathlib import Path

from ..agent.controls import POLL_SECONDS
from ..agent.model import Check, Delta, Json, ModelError
from ..agent.text import one_line
from . import address, wire

HOST_POSSIBLE = os.name == "posix"
_START_SECONDS = 30
_attached: dict[Path, socket.socket] = {}
_attaching = threading.Lock()


class HostGone(ModelError):
    pass


def _try_connect(path: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(None)
    try:
        connection.connect(str(path))
    except (FileNotFoundError, ConnectionRefusedError, ConnectionResetError):
        connection.close()
        return None
    return connection


def _start(path: Path, environment: Mapping[str, str]) -> None:
    """Bind the socket here and hand it over, so that a request can queue while the host starts."""
    import fcntl

    with path.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return  # Another process is starting the host, or the last one is still leaving.
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, path.with_suffix(".log").open("w") as log:
            listener.bind(str(path))
            listener.listen(socket.SOMAXCONN)
            handed = (listener.fileno(), lock.fileno())
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.host", path, *map(str, handed)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                cwd="/",
                env=address.host_environment(environment),
                pass_fds=handed,
                start_new_session=True,  # Out of reach of the kernel's interrupts and restarts.
            )
    threading.Thread(target=process.wait, name="pikuri-host-reaper", daemon=True).start()


def _connect(path: Path, environment: Mapping[str, str], check: Check) -> socket.socket:
    deadline = time.monotonic() + _START_SECONDS
    while not (connection := _try_connect(path)):
        check()
        with _attaching:
            _detach()  # A dying host may close its other connections later than its listener.
        if time.monotonic() > deadline:
            raise ModelError("setup", "The model host does not answer. Run `pikuri host stop`.")
        _start(path, environment)
        if connection := _try_connect(path):
            break
        time.sleep(POLL_SECONDS)
    return connection


def _detach() -> None:
    while _attached:
        _attached.popitem()[1].close()


def _attach(path: Path) -> None:
    """Hold one idle connection for as long as this process lives: it keeps the host running."""
    with _attaching:
        if held := _attached.get(path):
            try:
                held.recv(1)
            except BlockingIOError:
                return
            except OSError:
                pass
        _detach()
        if connection := _try_connect(path):
            _attached[path] = connection
            connection.sendall(wire.request_line({"op": "attach"}))
            connection.setblocking(False)


def ask(message: Json, check: Check) -> Generator[wire.Item, None, None]:
    """Send a request to this process's host, starting it if need be. Closing this cancels it."""
    environment = os.environ.copy()
    path = address.socket_path(environment)
    try:
        with _connect(path, environment, check) as connection:
            _attach(path)
            yield from _exchange(connection, {**message, "environment": environment}, check)
    except (ConnectionError, EOFError):
        log = path.with_suffix(".log")
        last_words = log.read_text(errors="replace").strip() if log.exists() else ""
        if last_words:
            cause = one_line(last_words.rpartition("\n")[2], 300)
            remedy = "Reinstall jupyter_pikuri in the kernel's environment."
            raise ModelError("setup", f"The model host cannot start ({cause}). {remedy}") from None
        raise HostGone("dropped", "The model host stopped.\nCheck free memory.") from None


def _exchange(
    connection: socket.socket, message: Json, check: Check
) -> Generator[wire.Item, None, None]:
    connection.sendall(wire.request_line(message))
    connection.settimeout(POLL_SECONDS)
    rest = b""
    while True:
        check()
        try:
            data = connection.recv(2**18)
        except TimeoutError:
            continue
        if not data:
            raise EOFError
        *lines, rest = (rest + data).split(b"\n")
        for item in map(wire.decode, lines):
            yield item
            if not isinstance(item, Delta):
                return


def start() -> Json:
    """Gives the host's state."""
    return next(
        item for item in list(ask({"op": "status"}, lambda: None)) if isinstance(item, dict)
    )


def leave(spare: Collection[int]) -> None:
    """Let go of the host, and end any that nobody uses unless its pid is in `spare`."""
    with _attaching:
        _detach()
    tell_running_hosts("stop_if_unused", spare)


def in_background(warm_up: Callable[[], object]) -> None:
    def run() -> None:
        with suppress(ModelError, OSError):  # The first real request reports it.
            warm_up()

    if HOST_POSSIBLE:
        threading.Thread(target=run, name="pikuri-warm-up", daemon=True).start()


def tell_running_hosts(op: str, spare: Collection[int] = ()) -> list[Json]:
    """Send `op` to each host of this `PIKURI_HOME`, starting none, and give their states."""
    states = []
    paths = address.runtime_folder().glob(f"{address.home_tag()}-*.sock") if HOST_POSSIBLE else ()
    for path in sorted(paths):
        if connection := _try_connect(path):
            deadline = time.monotonic() + _START_SECONDS

            def check(deadline: float = deadline) -> None:
                if time.monotonic() > deadline:
                    raise EOFError

            with connection:
                try:
                    state = next(_exchange(connection, {"op": op, "spare": list(spare)}, check))
                except (ConnectionError, EOFError):
                    continue
            assert isinstance(state, dict)
            states.append(state)
    return states

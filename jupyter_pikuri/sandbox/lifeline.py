"""Runs a command, and ends its whole process group when it, this or the given process ends.

It is run as a script, so it imports nothing of ours.
"""

import contextlib
import os
import signal
import sys

_WATCH_SECONDS = 0.2


def tied(command: list[str]) -> list[str]:
    """`command`, made to end with this process even if that is killed."""
    if os.name != "posix":
        return command
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), *command]


def main(owner: int, command: list[str]) -> int:
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        child = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigdef=ignored_by_python
        )
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127

    def end_group(*_: object) -> None:
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)

    os.closerange(0, 2)  # So that the pipes close when the command closes them.
    signal.signal(signal.SIGTERM, end_group)
    signal.signal(signal.SIGALRM, lambda *_: None if os.getppid() == owner else end_group())
    signal.setitimer(signal.ITIMER_REAL, _WATCH_SECONDS, _WATCH_SECONDS)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.setitimer(signal.ITIMER_REAL, 0)
    end_group()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))

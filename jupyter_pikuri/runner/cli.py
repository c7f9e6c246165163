"""The `pikuri` command line."""

from __future__ import annotations

import argparse
import io
import os
import sys

from .. import __version__
from ..agent.approval import POLICIES
from ..agent.model import ModelError
from ..agent.text import count
from ..models.client import tell_running_hosts
from ..replay.record import RecordError
from ..settings import REPLAY_MODES, SettingsError
from .outcomes import Exit, UsageError


def _host(arguments: argparse.Namespace) -> int:
    states = tell_running_hosts(arguments.action)
    for state in states:
        if arguments.action == "stop":
            print(f"Stopped the model host {state['pid']}.")
        else:
            loaded = ", ".join(state["backends"]) or "nothing"
            print(
                f"The model host {state['pid']} is running: version {state['version']}, "
                f"{count(state['kernels'], 'kernel')}, {loaded} loaded, on {state['python']}"
            )
    if not states:
        print("No model host is running.")
    return 0


def _run(arguments: argparse.Namespace) -> int:
    from .run import run

    return run(arguments)


def _export(arguments: argparse.Namespace) -> int:
    from .export import export

    return export(arguments)


def _doctor(arguments: argparse.Namespace) -> int:
    from .doctor import doctor

    return doctor(arguments)


def _add_run_options(run: argparse.ArgumentParser) -> None:
    add = run.add_argument
    add("notebooks", nargs="*", metavar="NOTEBOOK", help="files, folders or globs")
    written = run.add_mutually_exclusive_group()
    written.add_argument("-o", "--output", metavar="OUT", help="a notebook or folder to write")
    written.add_argument("--in-place", action="store_true", help="overwrite each notebook")
    add("--prompt", metavar="TEXT", help="append a turn, or start a new notebook with it")
    parameter = {"nargs": 2, "metavar": ("NAME", "VALUE"), "action": "append", "default": []}
    add("-p", "--parameters", **parameter, help="set a variable, as papermill does")  # type: ignore[arg-type]
    add("--replay", choices=REPLAY_MODES, help="when to ask the model (default: auto)")
    add("--model", metavar="M")
    add("--approve", choices=POLICIES, help="live turns need `all` to run code")
    add("--max-cost", metavar="USD", help="for the whole run")
    add("--timeout", metavar="S", help="for each cell")
    add("--kernel", metavar="NAME", help="in place of the notebook's own")
    add("--trust", action="store_true", help="trust the project's pikuri.toml and .mcp.json")
    add("--transcript", action="store_true", help="print turns in full, as on a terminal")
    add("--junit", metavar="FILE", help="write JUnit XML")
    add("--html", metavar="FILE", help="write a page")
    add("--events", metavar="FILE", help="write each turn's events as JSON Lines")
    add("--jobs", metavar="N", type=int, default=1, help="notebooks to run side by side")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    gateway = os.environ.get("JUPYTER_GATEWAY_URL")
    add("--gateway", metavar="URL", default=gateway, help="use this Jupyter Kernel Gateway")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pikuri", description="An LLM agent for notebooks.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="run notebooks, replaying their recorded turns")
    _add_run_options(run)
    run.set_defaults(command=_run)
    export = commands.add_parser("export", help="write a notebook that needs no jupyter_pikuri")
    export.add_argument("notebook", metavar="NOTEBOOK")
    export.add_argument("-o", "--output", metavar="OUT", help="default: standard output")
    export.set_defaults(command=_export)
    doctor = commands.add_parser("doctor", help="check the set-up, with one short model call")
    doctor.add_argument("--model", metavar="M")
    doctor.add_argument("--kernel", metavar="NAME", default="python3")
    doctor.set_defaults(command=_doctor)
    host = commands.add_parser("host", help="show or stop the process that talks to models")
    host.add_argument("action", choices=["status", "stop"])
    host.set_defaults(command=_host)
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        return int(arguments.command(arguments))
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except (UsageError, SettingsError, RecordError, ModelError, OSError) as error:
        print(f"pikuri: {error}", file=sys.stderr)
        return Exit.RECORD if isinstance(error, RecordError) else Exit.USAGE

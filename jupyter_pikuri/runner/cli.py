"""The `pikuri` command line."""

from __future__ import annotations

import argparse
import sys

from .. import __version__
from ..agent.model import ModelError
from ..agent.text import count
from ..models.client import tell_running_hosts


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


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="pikuri", description="An LLM agent for notebooks.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    host = commands.add_parser("host", help="show or stop the process that talks to models")
    host.add_argument("action", choices=["status", "stop"])
    host.set_defaults(command=_host)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.command(arguments))
    except ModelError as error:
        print(f"pikuri: {error}", file=sys.stderr)
        return 1

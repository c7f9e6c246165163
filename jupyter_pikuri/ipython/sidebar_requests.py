"""What the sidebar asks for that must wait for the kernel, and so comes as an execute request."""

from __future__ import annotations

from contextlib import suppress

from ..database import StoreError
from ..notebook.protocol import Place
from ..settings import SettingsError
from .commands import COMMANDS, Command
from .failures import AgentError
from .flags import Options
from .kernel import current_request
from .session import Session
from .sidebar import Sidebar
from .turns import TurnRun

_COMMANDS = ("reset", "delete", "undo")


def serve(session: Session, sidebar: Sidebar) -> None:
    """The request's metadata says what to do, so no text of the user's is ever quoted as code."""
    asked = current_request(session.kernel).metadata
    if not (frontend := session.frontend()):
        return
    options = Options(name=asked.get("name") or "default", text=asked.get("turn", ""))
    said, failed = "", False
    try:
        if "prompt" in asked:
            place = Place(asked.get("cell"), is_prompt=False, selection=asked.get("selection", ""))
            run = TurnRun(session, sidebar, asked["prompt"], options, place)
            session.channel.send("steered", to=frontend.client, id=asked["id"], taken=True)
            result = run.run()
            if not run.began:
                said, failed = result.reason, True
        elif (command := asked.get("command")) in _COMMANDS:
            said = COMMANDS[command](Command(session, sidebar, options))
        elif "again" in asked:
            session.ask_again.add(asked["again"])
        elif asked.get("watch"):
            sidebar.watch(asked)
    except (AgentError, SettingsError, StoreError) as error:
        said, failed = str(error), True
    with suppress(KeyboardInterrupt):
        sidebar.refresh()
        if said:
            session.channel.send("said", to=frontend.client, text=session.mask(said), failed=failed)

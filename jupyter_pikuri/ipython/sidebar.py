"""The kernel's half of the sidebar: what it shows, and what it may ask for at any time."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from ..agent.approval import POLICIES
from ..agent.model import Json
from ..agent.text import one_line
from ..conversations.conversation import Conversation
from ..notebook.summaries import summarize
from ..notebook.variables import user_variables
from ..settings import SettingsError, parse, remember_model
from ..transcript.blocks import Note
from ..transcript.conversation import PastTurns, meter
from ..transcript.html import block_html
from ..transcript.patches import Patcher
from .flags import Options
from .frontends import Frontend
from .live import LiveTurn
from .session import Session

if TYPE_CHECKING:
    from ..models.discovery import Choice

_MOST_COMPLETIONS = 8


@dataclass
class _Watcher:
    name: str
    patcher: Patcher = field(default_factory=Patcher)
    past: PastTurns = field(default_factory=PastTurns)
    state: Json = field(default_factory=dict)


@dataclass
class _Running:
    """The running turn as a screen of every sidebar on its notebook."""

    sidebar: Sidebar
    frontend: Frontend
    name: str
    live: LiveTurn
    prompt: Note
    has_buttons: bool
    proposal: Json | None = None

    def draw(self) -> int:
        return self.sidebar.draw_turn()

    def close(self) -> None:
        self.sidebar.end_turn()


class Sidebar:
    def __init__(self, session: Session) -> None:
        self._session, self._channel = session, session.channel
        self._watchers: dict[str, _Watcher] = {}
        self._running: _Running | None = None
        self._models: list[Choice] | None = None
        self._lock = threading.RLock()
        for kind in ("answer", "amend"):
            self._channel.on(kind, self._to_turn)
        self._channel.on("watch", self.watch)
        self._channel.on("steer", self._steer)
        self._channel.on("pick", self._pick)
        self._channel.on("complete", self._complete)

    def screen(
        self, frontend: Frontend, name: str, live: LiveTurn, prompt: str, started_here: bool
    ) -> _Running:
        self._running = _Running(self, frontend, name, live, Note("prompt", prompt), started_here)
        self._tell_of_turn(starting=True)
        return self._running

    def end_turn(self) -> None:
        self._running = None
        self._tell_of_turn()
        self.refresh()

    def _tell_of_turn(self, starting: bool = False) -> None:
        """Every frontend hears this, whether or not its sidebar is open."""
        turn = None
        if running := self._running:
            turn = {"name": running.name, "starting": starting, "proposal": running.proposal}
        for frontend in self._session.frontends.all():
            mine = running and running.frontend.notebook == frontend.notebook
            if frontend.remembers:
                self._channel.send("turn", to=frontend.client, turn=turn if mine else None)

    def draw_turn(self) -> int:
        if running := self._running:
            proposal = _proposal(running.live)
            if (proposal or {}).get("question") != (running.proposal or {}).get("question"):
                running.proposal = proposal
                self._tell_of_turn()
        return sum(self._draw(client) for client in list(self._watchers))

    def watch(self, message: Json) -> None:
        """A frontend's hello, with the conversation that its sidebar shows, if that is open."""
        if not (frontend := self._session.frontends.greet(message["hello"])):
            return
        with self._lock:
            self._watchers.pop(frontend.client, None)
            if name := message.get("name"):
                self._watchers[frontend.client] = _Watcher(name)
                self._find_models()
                self._send_state(frontend.client)
                self._draw(frontend.client, whole=True)
        if self._running:
            self._running.proposal = _proposal(self._running.live)
        self._tell_of_turn()

    def refresh(self) -> None:
        for client in list(self._watchers):
            self._send_state(client)
            self._draw(client)

    def _watched(self, client: str) -> tuple[_Watcher, Frontend, Conversation] | None:
        watcher, frontend = self._watchers.get(client), self._session.frontends.get(client)
        if not (watcher and frontend):
            return None
        return watcher, frontend, self._session.conversation(watcher.name, frontend)

    def _draw(self, client: str, whole: bool = False) -> int:
        with self._lock:
            if not (watched := self._watched(client)):
                return 0
            watcher, frontend, conversation = watched
            running = self._running
            if running and (running.frontend.notebook, running.name) != (
                frontend.notebook,
                watcher.name,
            ):
                running = None
            live_id = running.live.transcript.turn_id if running else None
            blocks = watcher.past.blocks(
                [turn for turn in conversation.turns if turn.id != live_id]
            )
            if running:
                blocks |= {running.prompt.id: block_html(running.prompt)}
                blocks |= running.live.renderer.blocks()
            if not (frame := watcher.patcher.frame(blocks, whole)):
                return 0
            self._channel.send("frame", to=client, frame=frame)
            return 1 + sum(len(splice[-1]) for splice in frame["splices"])

    def _send_state(self, client: str) -> None:
        with self._lock:
            if not (watched := self._watched(client)):
                return
            watcher, frontend, conversation = watched
            state: Json = {
                "names": self._session.conversation_names(frontend),
                "models": [choice.model for choice in self._models or ()],
                "types": self._session.type_names(),
                "policies": list(POLICIES),
                "meter": meter(conversation.turns),
                "problem": conversation.store_problem,
            }
            try:
                settings = self._session.resolve(Options()).settings
                state |= {"model": settings.model, "approve": settings.approve}
            except SettingsError as error:
                state["problem"] = self._session.mask(str(error))
            if state != watcher.state:
                watcher.state = state
                self._channel.send("state", to=client, state=state)

    def _find_models(self) -> None:
        def find() -> None:
            from ..models.discovery import find_models

            with suppress(SettingsError):
                settings = self._session.resolve(Options()).settings
                self._models = find_models(settings.ollama_url, settings.llama_cpp_url)
                self.refresh()

        threading.Thread(target=find, daemon=True).start()

    def _to_turn(self, message: Json) -> None:
        if self._running:
            self._running.live.receive(message)

    def _steer(self, message: Json) -> None:
        running, frontend = self._running, self._session.frontends.get(message["client"])
        same = running and frontend and running.frontend.notebook == frontend.notebook
        same = same and running and running.name == message["name"]
        taken = bool(running and same and running.live.steer(message["text"]))
        self._channel.send("steered", to=message["client"], id=message["id"], taken=taken)

    def _pick(self, message: Json) -> None:
        name, value = message["setting"], message["value"]
        with suppress(SettingsError, OSError):  # The state that follows shows what holds.
            setattr(self._session.config, name, parse(name, value, name))
            if found := [c for c in self._models or () if name == "model" and c.model == value]:
                remember_model(value, found[0].api_base)
        self.refresh()

    def _complete(self, message: Json) -> None:
        typed: str = message["typed"]
        variables = user_variables(self._session.shell)
        names = islice(
            (n for n in variables if n.lower().startswith(typed.lower())), _MOST_COMPLETIONS
        )
        found = [{"text": n, "detail": one_line(summarize(variables[n], 3), 60)} for n in names]
        folder, start = os.path.split(typed)
        with suppress(OSError, ValueError), os.scandir(folder or ".") as entries:
            shown = (e for e in entries if e.name.startswith(start) and not e.name.startswith("."))
            for entry in sorted(islice(shown, 500), key=lambda e: e.name)[:_MOST_COMPLETIONS]:
                path = os.path.join(folder, entry.name) + ("/" if entry.is_dir() else "")
                found.append({"text": path, "detail": "folder" if entry.is_dir() else "file"})
        self._channel.send("completions", to=message["client"], typed=typed, found=found)


def _proposal(live: LiveTurn) -> Json | None:
    """The question being asked, with the edit to show in its cell if it is about one."""
    if not (asking := live.transcript.asking):
        return None
    card = live.transcript.card(asking.question.call_id)
    if not card or card.call.proposal.before is None:
        return {"question": asking.id}
    proposal = card.call.proposal
    edit = {"cell": proposal.cell_id, "before": proposal.before, "after": proposal.code}
    return {
        "question": asking.id,
        "text": proposal.question,
        "amendable": proposal.amendable,
        **edit,
    }

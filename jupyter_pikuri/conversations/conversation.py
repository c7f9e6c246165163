"""One conversation: its turns, and the history that they add up to."""

from __future__ import annotations

import copy
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..agent import events
from ..agent.history import History, tagged
from ..agent.model import Json, Message, Usage
from ..agent.result import TurnResult
from ..agent.text import one_line
from ..agent.working import CONVERSATION_ID, WorkingMemory
from ..database import StoreError
from ..notebook.context import Told
from ..notebook.inline import InlineCell
from .serial import event_from_json, event_to_json
from .store import Address, MessageStore, StoredTurn

_KILLED = "The kernel stopped during this turn."
_RESTARTED = (
    "The kernel was restarted or replaced. Earlier variables are gone, except those listed below."
)


@dataclass(eq=False)
class Turn:
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    number: int | None = None
    """Its place in the store, if it has one."""
    events: list[events.Event] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    facts: Json = field(default_factory=dict)
    """What became of it later, such as being undone."""

    @property
    def prompt(self) -> str:
        return next((e.prompt for e in self.events if isinstance(e, events.TurnStarted)), "")

    @property
    def result(self) -> TurnResult | None:
        last = self.events[-1] if self.events else None
        return last.result if isinstance(last, events.TurnFinished) else None

    @property
    def changes(self) -> list[Json]:
        return [event.change for event in self.events if isinstance(event, events.Changed)]

    @classmethod
    def from_store(cls, stored: StoredTurn) -> Turn:
        turn = cls(stored.id, stored.number)
        for entry in stored.entries:
            if "event" in entry:
                turn.events.append(event_from_json(entry))
            elif "message" in entry:
                turn.messages.append(entry["message"])
            elif "messages_kept" in entry:
                del turn.messages[entry["messages_kept"] :]
            else:
                turn.facts |= entry["facts"]
        if not turn.result:
            turn._close_killed()
        return turn

    def _close_killed(self) -> None:
        history = History(self.messages or [{"role": "user", "content": self.prompt}])
        history.settle()
        self.messages = history.messages
        replies = (e.usage for e in self.events if isinstance(e, events.ReplyFinished))
        steps = [e.step for e in self.events if isinstance(e, events.ToolFinished)]
        result = TurnResult("", "failed", steps, sum(replies, Usage()), _KILLED)
        self.events.append(events.TurnFinished("", result, kept=True))


class Conversation:
    """With no `address` it lives only in this kernel. A failing store never fails a turn."""

    def __init__(self, store: MessageStore, address: Address | None = None) -> None:
        self.store, self.address = store, address
        self.owner = "/".join(address) if address else uuid.uuid4().hex
        """Marks what is remembered of it elsewhere, through all its resets."""
        self.turns: list[Turn] = []
        self.history = History()
        self.told = Told()
        self.working = WorkingMemory()
        self.inline_cells: list[InlineCell] = []
        """Those of the last turn that had any."""
        self.inline_turn = ""
        self.store_problem = ""
        self._backlog: deque[Callable[[], object]] = deque()
        self.refresh()

    @contextmanager
    def storing(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.store_problem = f"This conversation is not being saved. {error}"

    def _write(self, change: Callable[[], object]) -> None:
        """What the store cannot take now, as on a full disk, is tried again before each turn."""
        if self.address:
            self._backlog.append(change)
        if not self.store_problem:
            with self.storing():
                self._catch_up()

    def _catch_up(self) -> None:
        while self._backlog:
            self._backlog[0]()
            self._backlog.popleft()

    def save(self, turn: Turn, entries: list[Json]) -> None:
        def append() -> None:
            assert self.address
            turn.number = turn.number or self.store.start_turn(self.address, turn.id)
            self.store.append(turn.number, entries)

        self._write(append)

    def refresh(self) -> None:
        """Take up what an earlier kernel, or another one, has stored."""
        if not self.address:
            return
        self.store_problem = ""
        with self.storing():
            self._catch_up()
            if self.store.turn_numbers(self.address) != [turn.number for turn in self.turns]:
                self._set_turns(list(map(Turn.from_store, self.store.turns(self.address))))
                if self.turns and (last := self.turns[-1].result):
                    cut = f"Your last turn was cut short: {last.reason} " if last.reason else ""
                    self.tell(cut + _RESTARTED)

    def _set_turns(self, turns: list[Turn]) -> None:
        self.turns, self.told = turns, Told()
        messages = [message for turn in turns for message in turn.messages]
        self.history = History(messages, self.history.note if turns else "")
        self.working = WorkingMemory(**copy.deepcopy(self._kept_working()))

    def _kept_working(self) -> Json:
        return next((t.facts["working"] for t in reversed(self.turns) if "working" in t.facts), {})

    def keep_working(self, mask: Callable[[Json], Json]) -> None:
        """Store the working memory with the last turn, if it has changed."""
        now = mask(self.working.lasting())
        if self.turns and now != (self._kept_working() or WorkingMemory().lasting()):
            self.mark(self.turns[-1], working=now)

    def aside(self) -> Conversation:
        """A copy to try things on, which is stored nowhere."""
        other = Conversation(self.store)
        other.history = History(self.history.messages, self.history.note)
        other.working = copy.deepcopy(self.working)
        return other

    def tell(self, notice: str) -> None:
        """Have the model told something before its next prompt."""
        self.history.note = f"{self.history.note}\n{tagged('notice', notice)}".strip()

    def mark(self, turn: Turn, **facts: object) -> None:
        turn.facts |= facts
        if turn.events:
            self.save(turn, [{"facts": facts}])

    def set_outdated(self, turn: Turn, why: str) -> None:
        """So that neither the sidebar nor the model takes an old answer for a current one."""
        if why != turn.facts.get("outdated", ""):
            self.mark(turn, outdated=why)
            if why:
                self.tell(f"Your answer to {one_line(turn.prompt, 60)!r} is outdated: {why}.")

    def adopt(self, turn: Turn) -> None:
        """Add a turn that is already over, as a replayed one is."""
        self.turns.append(turn)
        self.history = History([*self.history.messages, *turn.messages], self.history.note)
        entries = [*map(event_to_json, turn.events), *({"message": m} for m in turn.messages)]
        self.save(turn, [*entries, {"facts": turn.facts}])

    @contextmanager
    def replacing(self, old: list[Turn], new: Turn) -> Iterator[None]:
        """While `new` runs, the conversation is as it was before `old`. Only success replaces."""
        if not old:
            yield
            return
        everything, at = self.turns, self.turns.index(old[0])
        identity = self.working.state.get(CONVERSATION_ID)
        self._set_turns(everything[:at])
        self.working.state |= {CONVERSATION_ID: identity} if identity else {}
        try:
            yield
        finally:
            if new.result and new.result.status == "done":
                self.turns = [*everything[:at], new, *everything[at:]]
                self._write(lambda: self.store.take_place(new.number or 0, old[0].number or 0))
                told, was_last = self.told, everything[at:] == old
                self.remove(old)
                self.told = told if was_last else self.told
            else:
                self._set_turns([*everything, new] if new.events else everything)

    def remove(self, turns: list[Turn]) -> None:
        gone = list(turns)
        self._write(lambda: self.store.retire([turn.number for turn in gone if turn.number]))
        self._set_turns([turn for turn in self.turns if turn not in turns])

    def reset(self) -> None:
        self.remove(self.turns)
        self.inline_cells = []

    def delete(self) -> None:
        if self.address:
            self.store.delete(self.address)
            self._backlog.clear()
        self.reset()

"""A turn so far, built from its events."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from typing import Literal

from ..agent import events
from ..agent.approval import Question
from ..agent.listeners import STATUS_WORDS, attempt_line
from ..agent.model import Usage
from ..agent.outputs import Output, OutputLog
from ..agent.result import WEB, Step, TurnStatus
from ..agent.text import count
from ..agent.tool import Proposal

_ids = itertools.count()


@dataclass(eq=False)
class Block:
    id: int = field(default_factory=lambda: next(_ids), init=False)
    version: int = field(default=0, init=False)
    """Goes up with each change, so that renderers can keep what they made."""


@dataclass(eq=False)
class Prose(Block):
    kind: Literal["text", "reasoning"]
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass(eq=False)
class Note(Block):
    kind: Literal["notice", "steering", "queued", "unsent", "prompt", "failure"]
    text: str


@dataclass(eq=False)
class Card(Block):
    call: events.ToolRequested
    started: bool = False
    asking: bool = False
    abandoned: bool = False
    """The turn ended without its result, as when the kernel was killed."""
    live: OutputLog = field(default_factory=OutputLog)
    finished: events.ToolFinished | None = None
    helper: Transcript | None = None
    """The calls of the helper that this one started."""

    def amend(self, code: str) -> None:
        self.call = replace(self.call, proposal=replace(self.call.proposal, code=code))
        self.version += 1

    @property
    def seconds(self) -> float:
        return self.step.seconds if self.step and not self.call.proposal.recalled else 0

    @property
    def step(self) -> Step | None:
        return self.finished.step if self.finished else None

    @property
    def outputs(self) -> list[Output]:
        return self.finished.outputs if self.finished else self.live.outputs()

    @property
    def status(self) -> str:
        if self.step and self.call.proposal.recalled and self.step.status == "ok":
            return "from the record"
        if self.step:
            return STATUS_WORDS[self.step.status]
        if self.abandoned:
            return "stopped"
        return "needs approval" if self.asking else "running" if self.started else "waiting"


@dataclass(eq=False)
class Tasks(Block):
    tasks: list[str]


@dataclass(eq=False)
class Banner(Block):
    replayed: events.Replayed


@dataclass(eq=False)
class Asking(Block):
    question: Question
    code: str | None = None
    """The code to offer for amending here, if it has no better place."""


@dataclass(eq=False)
class Footer(Block):
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    context_used: int = 0
    context_window: int | None = None
    progress: events.Progress | None = None
    status: TurnStatus | None = None
    remark: str = ""
    undoable_turn: str | None = None
    sources: list[str] = field(default_factory=list)

    @property
    def facts(self) -> list[str]:
        facts: list[str] = [self.status] if self.status and self.status != "done" else []
        facts = [*facts, self.model] if self.model else facts
        if self.usage.calls:
            facts += [count(self.usage.calls, "model call"), str(self.usage)]
        if self.context_used and self.context_window:
            share = self.context_used / self.context_window
            facts.append(f"context {'<1%' if share < 0.005 else f'{share:.0%}'} used")
        elif self.context_used:
            facts.append(f"context {self.context_used:,} tokens")
        kinds = dict.fromkeys(source.partition(":")[0] for source in self.sources)
        return [
            *facts,
            *filter(None, [(f"from {' and '.join(kinds)}" if kinds else ""), self.remark]),
        ]

    @property
    def urls(self) -> list[str]:
        return [source.removeprefix(WEB) for source in self.sources if source.startswith(WEB)]


class Transcript:
    def __init__(self, turn_id: str = "") -> None:
        self.turn_id = turn_id
        self.banner: Banner | None = None
        self.queued: list[Note] = []
        self.body: list[Block] = []
        self.tasks: Tasks | None = None
        self.footer = Footer()
        self.asking: Asking | None = None
        self._cards: dict[str, Card] = {}
        self._reply_start = 0

    @property
    def blocks(self) -> list[Block]:
        return [
            *filter(None, [self.banner]),
            *self.body,
            *filter(None, [self.tasks]),
            *self.queued,
            *filter(None, [self.asking]),
            self.footer,
        ]

    def clear(self) -> None:
        self.banner, self.tasks, self.body, self._reply_start = None, None, [], 0
        self.footer.status = None
        self.footer.version += 1

    def card(self, call_id: str | None) -> Card | None:
        return next(iter(self._path_to(call_id)), None)

    def _path_to(self, call_id: str | None) -> list[Card]:
        """A card, and those that it is nested in. Only the newest can have a helper at work."""
        if (
            (last := next(reversed(self._cards.values()), None))
            and last.helper
            and not last.finished
            and (inner := last.helper._path_to(call_id))
        ):
            return [*inner, last]
        return [self._cards[call_id]] if call_id in self._cards else []

    def amend(self, call_id: str | None, code: str) -> None:
        cards = self._path_to(call_id)
        cards[0].amend(code)
        for card in cards:
            card.version += 1

    def ask(self, question: Question) -> None:
        card = self.card(question.call_id)
        proposal = card.call.proposal if card else Proposal()
        here = proposal.amendable and proposal.before is None
        self.asking = Asking(question, proposal.code if here else None)
        self._mark_card(question, asking=True)

    def answered(self, question: Question) -> None:
        self.asking = None
        self._mark_card(question, asking=False)

    def _mark_card(self, question: Question, asking: bool) -> None:
        for card in self._path_to(question.call_id):
            card.asking = asking
            card.version += 1

    def __call__(self, event: events.Event) -> None:
        changed: Block = self.footer
        if self.footer.progress:
            self.footer.progress = None
            self.footer.version += 1
        match event:
            case events.TextDelta() | events.ReasoningDelta():
                changed = self._prose(
                    "text" if isinstance(event, events.TextDelta) else "reasoning"
                )
                changed.pieces.append(event.text)
            case events.ToolOutput() if event.call_id in self._cards:
                changed = self._cards[event.call_id]
                changed.live.add(event.output)
            case events.Nested(event=inner) if event.call_id in self._cards:
                changed = self._cards[event.call_id]
                changed.helper = changed.helper or Transcript()
                changed.helper(inner)
                if isinstance(inner, events.TurnStarted):
                    changed.helper.footer.model = f"{inner.agent_id} · {inner.model}"
                elif isinstance(inner, events.ReplyFinished):
                    self.footer.usage += inner.usage
                    self.footer.version += 1
            case events.TurnStarted():
                self.footer.model = event.model
            case events.Progress():
                self.footer.progress = event
            case events.Retrying():
                del self.body[self._reply_start :]
                self._add(Note("notice", event.text))
            case events.Notice():
                self._add(Note("notice", event.text))
            case events.AttemptRecord():
                self._add(Note("notice", attempt_line(event)))
            case events.Steered():
                self._add(Note("steering", event.text))
            case events.Replayed():
                self.banner = Banner(event)
            case events.TasksChanged():
                self.tasks = Tasks(event.tasks) if event.tasks else None
                if self.body and isinstance(self.body[-1], Card):  # The list stands for its call.
                    self.body.pop()
                    self._reply_start = len(self.body)
            case events.Changed():
                self.footer.undoable_turn = self.turn_id
            case events.ReplyFinished():
                self._reply_start = len(self.body)
                self.footer.usage += event.usage
                self.footer.context_used = event.usage.input_tokens + event.usage.output_tokens
                self.footer.context_window = event.context_window
            case events.ToolRequested():
                self._cards[event.call_id] = Card(event)
                self._add(self._cards[event.call_id])
            case events.ToolStarted() if event.call_id in self._cards:
                changed = self._cards[event.call_id]
                changed.started = True
                if event.amended is not None:
                    changed.amend(event.amended)
            # An interrupt can come between a call and the news of it.
            case events.ToolFinished() if event.step.id in self._cards:
                changed = self._cards[event.step.id]
                changed.finished, changed.live = event, OutputLog()
            case events.TurnFinished():
                self.footer.status, self.footer.usage = event.result.status, event.result.usage
                self.footer.sources = event.result.sources if event.result.text else []
                for card in self._cards.values():
                    card.abandoned = not card.finished
                    card.version += card.abandoned
        changed.version += 1

    def _add(self, block: Block) -> None:
        self.body.append(block)
        self._reply_start = len(self.body)

    def _prose(self, kind: Literal["text", "reasoning"]) -> Prose:
        last = self.body[-1] if len(self.body) > self._reply_start else None
        if not (isinstance(last, Prose) and last.kind == kind):
            last = Prose(kind)
            self.body.append(last)
        return last

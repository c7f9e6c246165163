"""Whether a cell's turn is replayed or asked, and keeping its record."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from ..agent import events
from ..agent.approval import Ask, Question
from ..agent.text import one_line, reveal_hidden
from ..conversations.conversation import Conversation, Turn
from ..database import StoreError
from ..extensions.memory.index import Entry
from ..notebook.protocol import Cell, shown_id
from ..replay import signing
from ..replay.digests import source_digest, text_digest
from ..replay.inputs import Verdict, changed_since, check_inputs
from ..replay.matching import find_turn, relink, turn_above
from ..replay.record import ASK_NEXT_TIME, Record, RecordedTurn, RecordError
from ..replay.recorder import Recorder
from ..replay.replayer import announcement, calls_to_run
from ..settings import Settings
from .failures import RecordMismatch
from .flags import Options, split_magic
from .locating import Located
from .session import Session

_HOW_TO_ASK = "To ask the model again, use PIKURI_REPLAY=refresh or `pikuri run --replay refresh`."


def load_record(located: Located) -> Record:
    try:
        record = located.place.load()
    except RecordError as error:
        raise RecordMismatch(str(error)) from None
    relink(record, located.cells)
    return record


def change_record(located: Located, turn_id: str, **changes: Any) -> None:
    """With no changes, the turn is dropped."""
    record = load_record(located)
    if turn := next((turn for turn in record.turns if turn.id == turn_id), None):
        changed = replace(turn, **changes)
        changed.signature = (
            signing.signature(changed) if signing.is_trusted(turn) else turn.signature
        )
        at = record.turns.index(turn)
        record.turns[at : at + 1] = [changed] if changes else []
        located.place.save(record)


class Rerun:
    def __init__(
        self,
        session: Session,
        located: Located,
        asked: RecordedTurn,
        options: Options,
        settings: Settings,
        headless: bool,
    ) -> None:
        self._session, self._located, self._asked = session, located, asked
        self._options, self._settings, self._headless = options, settings, headless
        assert session.locator.run
        self._earlier_here = session.locator.run.turns
        twins = [
            t for t in self._earlier_here if (t.prompt, t.flags) == (asked.prompt, asked.flags)
        ]
        asked.repeat, asked.cell_source = len(twins), source_digest(session.locator.run.source)
        record = load_record(located)
        self._turns, self.recorded = record.turns, find_turn(record, asked)
        same_conversation = (t for t in self._earlier_here if t.conversation == asked.conversation)
        above = turn_above(record, asked, located.cells)
        if above and len([turn for turn in record.turns if turn.cell == above.cell]) > 1:
            # Of a loop's recorded turns, its last run may have made only some.
            above = session.last_turns.get((above.cell, asked.conversation), above)
        self._previous = [above, *same_conversation][-1]
        self._is_whole_cell = bool(split_magic(session.locator.run.source.splitlines(True)))
        own = [turn for turn in record.turns if turn.cell == asked.cell and self._is_whole_cell]
        self._replaces = [*own, *filter(None, [self.recorded])]

    @property
    def key(self) -> str:
        """What the turn is known by in its conversation."""
        asked = self._asked
        return (
            asked.cell
            if self._is_whole_cell
            else text_digest(f"{asked.cell}{asked.prompt}{asked.repeat}")
        )

    @property
    def fails_if_outdated(self) -> bool:
        mode = self._settings.replay
        return mode == "replay" or (mode == "auto" and (self._headless or bool(self._options.out)))

    def to_replay(self) -> RecordedTurn | None:
        recorded, asked, mode = self.recorded, self._asked, self._settings.replay
        # `%agent fix` on another error is another question, but an older one may be long solved.
        just_failed = asked.error and not self._session.errors.cells_since
        if recorded and just_failed and recorded.error != asked.error:
            recorded = None
        if mode == "replay" and not recorded:
            what = "has a record of another prompt" if self._replaces else "has no record"
            raise RecordMismatch(f"This cell {what}, and PIKURI_REPLAY is replay. {_HOW_TO_ASK}")
        again = asked.cell in self._session.ask_again
        self._session.ask_again.discard(asked.cell)
        if mode != "replay" and (
            mode == "live" or again or not recorded or asked.fresh > recorded.fresh
        ):
            return None
        assert recorded
        if recorded.fresh > asked.fresh and not self._headless:  # So that --fresh can act again.
            self._session.quietly(lambda: change_record(self._located, recorded.id, fresh=False))
        return recorded

    def check(self, turn: RecordedTurn) -> Verdict:
        if turn.history:
            return Verdict()
        session, previous = self._session, self._previous
        ran_here = session.end_states.get(turn.id)
        end_states = [] if ran_here is None else [turn.end_state, ran_here]
        later = takewhile(lambda each: each is not turn, reversed(self._turns))
        written = {
            key: digest for each in reversed(list(later)) for key, digest in each.wrote.items()
        }
        verdict = check_inputs(turn.inputs, end_states, session.shell, written)
        verdict.add(self._check_facts(turn))
        if turn.previous == ASK_NEXT_TIME:
            verdict.outdated.append("a cell that it added gave another result")
        elif turn.previous != (previous and previous.digest):
            verdict.outdated.append("the turn before it has changed")
        elif previous and previous.id in session.outdated_turns:
            verdict.outdated.append("the turn before it is outdated")
        return verdict

    def _check_facts(self, turn: RecordedTurn) -> Verdict:
        verdict, known = Verdict(), dict[str, Entry]()
        if turn.facts:
            with suppress(StoreError):
                stores = self._session.resources.memories(self._located.path.parent).fact_stores
                known = {
                    text_digest(fact.key): fact
                    for each in reversed(stores)
                    for fact in each.entries()
                }
        for key, digest in turn.facts.items():
            if key in known and text_digest(known[key].text) != digest:
                verdict.outdated.append(f"the fact `{one_line(known[key].key, 50)}` has changed")
        if turn.facts.keys() - known.keys():
            verdict.unverified.append("it was told a fact that is not remembered here")
        return verdict

    def may_run(self, turn: RecordedTurn, ask: Ask) -> bool:
        policy, code = self._settings.approve, [call.code for call in calls_to_run(turn)]
        if policy == "read-only":
            return False
        if not code or self._headless or policy == "all" or signing.is_trusted(turn):
            return True
        text = "Someone else recorded this turn. Run its code in your kernel?"
        shown = reveal_hidden("\n\n".join(code))
        answer = ask(Question(text, {"y": "Run it", "n": "Only show the answer"}, code=shown))
        if allowed := bool(answer and answer.option == "y"):
            signing.approve(turn)
        return allowed

    def outdated_error(
        self, turn: RecordedTurn, verdict: Verdict, remedy: str = ""
    ) -> RecordMismatch:
        causes = verdict.why_outdated
        remedy = remedy or (
            _HOW_TO_ASK if self._headless else "Add --fresh to ask the model again."
        )
        return RecordMismatch(f"The answer of {turn.recorded} is outdated: {causes}. {remedy}")

    def replayed(
        self, turn: RecordedTurn, verdict: Verdict, announce: Callable[[events.Event], None]
    ) -> None:
        session = self._session
        self._note_made(turn)
        session.outdated_turns.discard(turn.id)
        if verdict.outdated:
            session.outdated_turns.add(turn.id)
        else:
            ran_inline = any(call.is_inline_cell for call in calls_to_run(turn))
            changed = changed_since(turn.inputs, session.shell) if ran_inline else {}
            session.end_states[turn.id] = changed

        def on_difference(found: Verdict) -> RecordMismatch | None:
            verdict.add(found)
            announce(announcement(turn, verdict, self._asked.cell))
            if not found.outdated:
                return None
            session.outdated_turns.add(turn.id)
            refresh = self._settings.replay == "refresh"
            if refresh:  # It is too late to ask in this run, so the next one will.
                session.quietly(
                    lambda: change_record(self._located, turn.id, previous=ASK_NEXT_TIME)
                )
                return self.outdated_error(turn, verdict, "The next run will ask the model again.")
            return self.outdated_error(turn, verdict) if self.fails_if_outdated else None

        comparable = not (verdict.outdated or verdict.at_end_state or turn.history)
        session.later_cells.expect(turn, on_difference if comparable else None)

    def _note_made(self, turn: RecordedTurn) -> None:
        self._earlier_here.append(turn)
        self._session.last_turns[turn.cell, turn.conversation] = turn

    def earlier_turns(self, conversation: Conversation) -> list[Turn]:
        """This cell's turns in the conversation, which a new one replaces."""
        ids = {turn.id for turn in self._replaces}
        return [t for t in conversation.turns if t.facts.get("key") == self.key or t.id in ids]

    def _owned_cells(self) -> list[str]:
        owned = {cell_id for turn in self._replaces for cell_id in turn.owns}
        return [cell.id for cell in self._located.cells if cell.id in owned]

    def cells_written_before(self) -> str:
        ids = ", ".join(map(shown_id, self._owned_cells()))
        advice = "Edit or rerun them as needed, rather than adding their twins."
        return f"This prompt's cell ran before, and you wrote {ids}. {advice}" if ids else ""

    def recorder(self, turn_id: str) -> Recorder:
        previous = self._previous.digest if self._previous else None
        turn = replace(self._asked, id=turn_id, previous=previous, owns=self._owned_cells())
        for old in self._replaces:
            self._session.later_cells.expect(old, None)
        return Recorder(turn, self._session.shell, self._options.out)

    def save(
        self, recorder: Recorder, cells_now: Callable[[], list[Cell]], facts: dict[str, str]
    ) -> None:
        turn = recorder.finish(self._located.cells, cells_now)
        turn.facts = {text_digest(key): text_digest(text) for key, text in facts.items()}
        turn.schema_only = self._settings.privacy == "schema"
        turn.signature = signing.signature(turn)
        self._note_made(turn)
        self._session.end_states[turn.id] = {}
        record = load_record(self._located)  # Again: a turn is long, and Git may have been at it.
        record.put(turn, self._replaces, [cell.id for cell in self._located.cells])
        self._located.place.save(record)

"""Commands that change cells and files, or take changes back."""

from __future__ import annotations

from contextlib import suppress

from ...agent.text import count, one_line
from ...database import StoreError
from ...notebook.inline import as_one_cell
from ...notebook.protocol import NoAnswer
from ...notebook.undo import undo
from ...replay.digests import text_digest
from ...tools.changes import undo_files
from ..failures import AgentError
from ..kernel import current_request
from ..turns import NothingToDo, TurnRun
from .base import Command, command


@command
def undo_(c: Command) -> str:
    """Take back the last turn's changes to cells and files. Variables are not rolled back."""
    if not c.claim_cell():  # Even with nothing to undo now, or a rerun would undo a later turn.
        return "This cell has run before, so it undoes nothing. To undo a turn, use a new cell."
    turn_id = c.options.text
    names = c.session.conversation_names(c.frontend) if turn_id else [c.options.conversation]
    conversations = [c.session.conversation(name, c.frontend) for name in names]
    turns = [(conversation, turn) for conversation in conversations for turn in conversation.turns]
    open_turns = [
        (conversation, turn)
        for conversation, turn in turns
        if turn.changes and "undone" not in turn.facts and turn_id in ("", turn.id)
    ]
    if not open_turns:
        return "There are no changes to cells or files to undo."
    conversation, turn = open_turns[-1]
    files = [change for change in turn.changes if change["kind"] == "file"]
    reports = []
    if cells := [change for change in turn.changes if change["kind"] != "file"]:
        try:
            if not (notebook := c.notebook()):
                raise NoAnswer("Undo needs the notebook open in JupyterLab.")
            reports.append(undo(notebook, cells))
        except NoAnswer as error:
            raise AgentError(f"{error} Try again.") from None
    reports += [undo_files(files)] if files else []
    report = " ".join([*reports, "Variables are not rolled back."])
    if turn.result and any(step.name == "bash" for step in turn.result.steps):
        report += " Nor is what shell commands did."
    if turn.facts.get("undo_lost"):
        report += " A change to a cell or file that holds a key was not stored, so it stays."
    report += c.change_record(turn.id)
    conversation.mark(turn, undone=report)
    with suppress(StoreError):
        c.session.resources.memories(c.folder).episodes.withdraw(turn.facts.get("slot", turn.id))
    conversation.tell(f"The user undid your turn {one_line(turn.prompt, 60)!r}. {report}")
    in_a_cell = " Delete its prompt, or running that will ask the model again."
    return report + in_a_cell if "key" in turn.facts else report


@command
def fix(c: Command) -> str:
    """Have the agent fix the latest error. Words after it go to the model."""
    error = c.session.errors.error
    c.options.error = text_digest(error.traceback.rpartition("\n")[2]) if error else ""
    c.conversation.told.error = None
    try:
        TurnRun(c.session, c.sidebar, c.options.fix_prompt, c.options).run_as_cell()
    except NothingToDo as nothing:
        return str(nothing)
    if c.session.errors.error is error and not c.frontend:  # An inline fix reruns no cell.
        c.session.errors.error = None
    return ""


@command
def keep(c: Command) -> str:
    """Turn the last turn's inline cells into a real cell below."""
    conversation = c.conversation
    if not (cells := conversation.inline_cells):
        return "There are no inline cells to keep."
    c.session.shell.set_next_input(as_one_cell(cells))
    conversation.inline_cells = []
    # nbclient and its kin add no cell, so there the record must go on running the inline ones.
    added = c.session.kernel and current_request(c.session.kernel).can_prompt
    problem = c.change_record(conversation.inline_turn, kept=True) if added else ""
    return f"Kept {count(len(cells), 'inline cell')} in a new cell.{problem}"

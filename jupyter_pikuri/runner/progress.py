"""What a run prints while it goes, and when it is over."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ..agent import events
from ..agent.listeners import TerminalListener
from ..agent.model import Usage
from ..agent.text import one_line, without_escapes
from .execution import Report
from .outcomes import Exit, Job, Outcome

WORDS = {
    Exit.PASSED: "passed",
    Exit.FAILED: "failed",
    Exit.USAGE: "not run",
    Exit.RECORD: "record differs",
    Exit.INTERRUPTED: "interrupted",
}


def say(line: str) -> None:
    sys.stdout.write(f"{line}\n")  # One write, as jobs print side by side.
    sys.stdout.flush()


def transcript(job: Job) -> Report:
    """For a person at a terminal."""
    listener = TerminalListener(ending=False)
    bold, dim, normal = ("\x1b[1m", "\x1b[2m", "\x1b[0m") if sys.stdout.isatty() else ("", "", "")
    say(f"{bold}{one_line(job.name, 200)}{normal}")
    return lambda item: say(f"{dim}{item}{normal}") if isinstance(item, str) else listener(item)


def plain_lines(job: Job) -> Report:
    """For a log, in which several notebooks' lines may mix."""

    def report(item: events.Event | str) -> None:
        match item:
            case str():
                line = item
            case events.ToolFinished():
                line = f"  {item.step.name}: {item.step.status}"
            case events.Notice() | events.Retrying() | events.Replayed():
                line = f"  {item.text}"
            case events.TurnFinished(result=result) if result.text:
                line = f"  {result.status}: {one_line(result.text, 300)}"
            case _:
                return
        say(f"{one_line(job.name, 200)}: {without_escapes(line)}")

    return report


def table(outcomes: Sequence[Outcome]) -> str:
    def row(name: str, result: str, group: Sequence[Outcome]) -> list[str]:
        states = [turn.state for outcome in group for turn in outcome.turns]
        usage = sum((outcome.usage for outcome in group), Usage())
        numbers = (
            len(states),
            len(states) - states.count("live"),
            usage.input_tokens,
            usage.output_tokens,
        )
        return [one_line(name, 200), result, *(f"{n:,}" for n in numbers), usage.cost_text]

    rows = [["Notebook", "Result", "Turns", "Replayed", "Tokens in", "Tokens out", "Cost"]]
    rows += [row(outcome.name, WORDS[outcome.exit], [outcome]) for outcome in outcomes]
    if len(outcomes) > 1:
        rows.append(row("Total", "", outcomes))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{text:{'<' if at < 2 else '>'}{widths[at]}}" for at, text in enumerate(cells))
        for cells in rows
    )

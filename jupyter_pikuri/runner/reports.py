"""A run as JUnit XML, JSON Lines or a page."""

from __future__ import annotations

import json
from collections.abc import Sequence
from xml.etree import ElementTree

import nbformat

from ..agent.text import without_escapes
from ..conversations.conversation import Turn
from ..conversations.serial import event_to_json
from ..transcript.conversation import turn_html
from ..transcript.html import ROOT_CLASSES, output_html, style_sheet
from ..transcript.markup import PRE_STYLE, code_html, escape, markdown_html
from .outcomes import CellReport, Exit, Outcome
from .progress import WORDS, table

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_PAGE_STYLE = (
    ":root{color-scheme:light dark} body{max-width:60em;margin:2em auto;padding:0 1em}"
    ".cell{margin:14px 0} .pk-prompt{font-weight:600;background:#8882;padding:6px 10px!important}"
)


def junit(outcomes: Sequence[Outcome]) -> str:
    root = ElementTree.Element("testsuites")
    for outcome in outcomes:
        name, cases = _xml_text(outcome.name), list(outcome.cells)
        if outcome.problem and not any(case.problem for case in cases):
            cases.append(CellReport("the notebook", 0, outcome.problem))
        counts = {"tests": str(len(cases)), "failures": str(sum(bool(c.problem) for c in cases))}
        suite = ElementTree.SubElement(
            root, "testsuite", counts, name=name, time=f"{outcome.seconds:.3f}"
        )
        for case in cases:
            about = {
                "classname": name,
                "name": _xml_text(case.label),
                "time": f"{case.seconds:.3f}",
            }
            element = ElementTree.SubElement(suite, "testcase", about)
            if problem := _xml_text(case.problem).strip():
                summary = {"message": problem.rpartition("\n")[2], "type": WORDS[outcome.exit]}
                ElementTree.SubElement(element, "failure", summary).text = problem
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _xml_text(text: str) -> str:
    return without_escapes(text).replace("\ufffe", "").replace("\uffff", "")


def event_lines(outcomes: Sequence[Outcome]) -> str:
    lines: list[dict[str, object]] = []
    for outcome in outcomes:
        for turn in outcome.turns:
            place = {"notebook": outcome.name, "cell": turn.cell_id}
            lines += [{**place, **event_to_json(event)} for event in turn.events]
        ending = {"exit": int(outcome.exit), "problem": outcome.problem}
        lines.append({"notebook": outcome.name, "event": "NotebookFinished", **ending})
    return "".join(json.dumps(line) + "\n" for line in lines)


def page(outcomes: Sequence[Outcome]) -> str:
    summary = f'<pre style="overflow:auto">{escape(table(outcomes))}</pre>'
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>pikuri run</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<style>{style_sheet()}{_PAGE_STYLE}</style><body class="{ROOT_CLASSES}">'
        f"{summary}{''.join(map(_section, outcomes))}</body></html>\n"
    )


def _section(outcome: Outcome) -> str:
    parts = [f"<hr><h1>{escape(outcome.name)}: {WORDS[outcome.exit]}</h1>"]
    if outcome.exit != Exit.PASSED:
        tint = "background:rgba(220,50,50,0.1)"
        parts.append(f'<pre style="{PRE_STYLE};{tint}">{escape(outcome.problem)}</pre>')
    for cell in nbformat.v4.reads(outcome.notebook).cells if outcome.notebook else ():
        # From the events: an output's own HTML could have come from anywhere.
        turns = [Turn(events=t.events) for t in outcome.turns if t.cell_id == cell.id and t.events]
        if cell.cell_type == "markdown":
            body = markdown_html(cell.source)
        elif turns and cell.source.lstrip().startswith("%"):
            body = "".join(map(turn_html, turns))
        else:
            body = code_html(cell.source, "python") + "".join(
                map(output_html, cell.get("outputs", ()))
            )
        parts.append(f'<div class="cell">{body}</div>')
    return "".join(parts)

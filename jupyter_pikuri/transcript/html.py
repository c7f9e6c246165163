"""Blocks as HTML.

Layout is in inline styles of theme-neutral greys, which is all that survives in an untrusted
notebook. The style sheet adds colour where it is allowed.
"""

from __future__ import annotations

import base64
import re
from functools import cache
from pathlib import Path

from ..agent.events import Replayed
from ..agent.listeners import call_source, duration
from ..agent.outputs import Output, output_text
from ..agent.text import as_displayed, clip, one_line, reveal_hidden
from .blocks import Asking, Banner, Block, Card, Footer, Note, Prose, Tasks, Transcript
from .diff import diff_html
from .markup import PRE_STYLE, code_html, escape, link_html, markdown_html, table_html

# MathJax would otherwise typeset dollar signs, and TeX can make links.
ROOT_CLASSES = "pk-turn tex2jax_ignore mathjax_ignore"
_LINE = "1px solid rgba(128,128,128,0.3)"
_QUIET = "opacity:0.75;font-size:0.9em"
_MARKS = {
    "done": "✓",
    "failed": "✗",
    "denied": "⊘",
    "stopped": "■",
    "not run": "○",
    "from the record": "↺",
}
_LABELS = {"steering": "You", "queued": "Queued", "unsent": "Not sent"}
_TASK_LOOKS = {" ": ("○", ""), ">": ("▶", "font-weight:600"), "x": ("✓", "opacity:0.6")}
_LONGEST_HTML = 200_000
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")


@cache
def style_sheet() -> str:
    css = Path(__file__).with_name("transcript.css").read_text("utf-8")
    return " ".join(re.sub(r"/\*.*?\*/", "", css, flags=re.S).split())


class Renderer:
    """Renders each block once for each of its versions."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._made: dict[int, tuple[int, str]] = {}

    def blocks(self) -> dict[int, str]:
        made = {}
        for block in self._transcript.blocks:
            version, old = block.version, self._made.get(block.id)
            made[block.id] = old if old and old[0] == version else (version, block_html(block))
        self._made = made
        return {block_id: text for block_id, (_, text) in made.items()}

    def page(self) -> str:
        """The turn as static output."""
        body = "".join(self.blocks().values())
        # On one line: in nbconvert's Markdown, a blank line would end the HTML.
        body = body.replace("\r", "").replace("\n", "&#10;")
        return f'<div class="{ROOT_CLASSES}"><style>{style_sheet()}</style>{body}</div>'


def block_html(block: Block) -> str:
    match block:
        case Prose(kind="text"):
            return f'<div class="pk-text">{markdown_html(block.text)}</div>'
        case Prose():
            thought = f'<div style="white-space:pre-wrap">{escape(block.text.strip())}</div>'
            return (
                f'<details class="pk-reasoning" style="{_QUIET};margin:4px 0">'
                f"<summary>Reasoning</summary>{thought}</details>"
            )
        case Note():
            label = f"<b>{_LABELS[block.kind]}:</b> " if block.kind in _LABELS else ""
            style = f"margin:6px 0;padding:2px 8px;border-left:{_LINE};white-space:pre-wrap"
            return f'<div class="pk-{block.kind}" style="{style}">{label}{escape(block.text)}</div>'
        case Banner():
            return _banner(block.replayed)
        case Tasks():
            return _tasks(block.tasks)
        case Card():
            return _card(block)
        case Asking():
            return _question(block)
    assert isinstance(block, Footer)
    return _footer(block)


def _banner(replayed: Replayed) -> str:
    outdated = replayed.state == "outdated"
    look = "background:rgba(245,124,0,0.18);padding:6px 10px" if outdated else _QUIET
    text = re.sub("`([^`]+)`", r"<code>\1</code>", escape(replayed.text))
    again = _lab_button("Ask again", "again", replayed.cell_id)
    return (
        f'<div class="pk-replay pk-{replayed.state}" style="margin:4px 0;{look}">'
        f"{text} {again}</div>"
    )


def _tasks(tasks: list[str]) -> str:
    items = "".join(
        f'<div style="{look}">{mark} {escape(task[4:])}</div>'
        for task in tasks
        for mark, look in [_TASK_LOOKS[task[1]]]
    )
    style = f"margin:6px 0;padding:4px 10px;border:{_LINE};border-radius:4px"
    return f'<div class="pk-tasks" role="group" aria-label="Tasks" style="{style}">{items}</div>'


def _card(card: Card) -> str:
    call, proposal, step, status = card.call, card.call.proposal, card.step, card.status
    notes = [output["text"] for output in card.outputs if output.get("name") == "note"]
    outputs = [output for output in card.outputs if output.get("name") != "note"]
    inner = _helper(card.helper) if card.helper else ""
    nested = inner and f'<div class="pk-nested" style="padding:0 10px 6px">{inner}</div>'
    body = _card_source(card) + nested + "".join(map(output_html, outputs))
    pictured = any(mime.startswith("image/") for o in outputs for mime in o.get("data", ()))
    # A real cell shows its own outputs, so its card stays open only for a diff.
    worth_seeing = proposal.before is not None or (
        not proposal.cell_id and (proposal.lasting or pictured)
    )
    is_open = not step or (worth_seeing and step.status == "ok")
    gist = proposal.code or proposal.before or ", ".join(map(str, call.arguments.values()))
    label = escape(one_line(reveal_hidden(proposal.label), 300))
    label = label and f'<span class="pk-label" style="font-size:0.9em">{label}</span> '
    took = f" · {duration(card.seconds)}" if card.seconds else ""
    state = f"{_MARKS.get(status, '●')} {status}{took}"
    exists = proposal.code and (card.started or call.name != "insert_cell")
    link = _lab_button("Go to cell", "goto", proposal.cell_id) if exists else ""
    return (
        f'<details class="pk-card pk-{status.replace(" ", "-")}"{" open" * is_open} '
        f'style="margin:6px 0;border:{_LINE};border-radius:4px">'
        f'<summary style="padding:4px 10px;cursor:pointer">'
        f"<b>{escape(one_line(call.name, 64))}</b> {label}"
        f'<span class="pk-gist" style="{_QUIET}">{escape(one_line(gist, 70))}</span> {link}'
        f'<span class="pk-status" style="font-size:0.9em">{state}</span></summary>{body}</details>'
    ) + "".join(block_html(Note("notice", text)) for text in notes)


def _helper(transcript: Transcript) -> str:
    facts = escape(" · ".join(transcript.footer.facts))
    footer = facts and f'<div style="{_QUIET}">{facts}</div>'
    return "".join(map(block_html, transcript.body)) + footer


def _card_source(card: Card) -> str:
    proposal = card.call.proposal
    if proposal.code is None:
        return code_html(call_source(card.call), "json") if card.call.arguments else ""
    if proposal.before is not None:
        return diff_html(reveal_hidden(proposal.before), reveal_hidden(proposal.code))
    if proposal.language == "markdown" and proposal.lasting and card.step:
        return f'<div class="pk-text" style="padding:0 10px">{markdown_html(proposal.code)}</div>'
    return code_html(call_source(card.call), proposal.language)


def _lab_button(label: str, action: str, target: str | None) -> str:
    """Hidden unless the JupyterLab extension is there to act on it.

    The target is in a class, because an untrusted notebook loses `data-` attributes.
    """
    if not target or not re.fullmatch(r"[\w-]+", target, re.A):
        return ""
    classes = f"pk-action pk-{action} pk-target-{target}"
    return f'<button class="{classes}" style="display:none">{label}</button>'


def output_html(output: Output) -> str:
    data = {mime: v for mime, v in output.get("data", {}).items() if isinstance(v, str)}
    if svg := data.get("image/svg+xml"):  # As an image, it can run and load nothing.
        data["image/svg+xml"] = base64.b64encode(svg.encode(errors="replace")).decode()
    for mime in ("image/png", "image/jpeg", "image/gif", "image/svg+xml"):
        if _BASE64.fullmatch(data.get(mime, "")):
            alt = escape(one_line(data.get("text/plain", "Output"), 100))
            source = f"data:{mime};base64,{''.join(data[mime].split())}"
            return _boxed(f'<img alt="{alt}" src="{source}" style="max-width:100%">')
    if 0 < len(data.get("text/html", "")) < _LONGEST_HTML and (
        safe := table_html(data["text/html"])
    ):
        return _boxed(safe)
    if text := data.get("text/markdown") or data.get("text/latex"):
        return _boxed(markdown_html(text[:_LONGEST_HTML]))
    text = clip(as_displayed(output_text(output)).rstrip("\n"), 1000, 60_000)
    failed = output["output_type"] == "error" or output.get("name") == "stderr"
    tint = ";background:rgba(220,50,50,0.1)" if failed else ""
    style = f"{PRE_STYLE};max-height:24em{tint}"
    return f'<pre class="pk-output" style="{style}">{escape(text)}</pre>' if text else ""


def _boxed(safe: str) -> str:
    return f'<div class="pk-output" style="padding:6px 10px;overflow:auto">{safe}</div>'


def _button(label: str, action: str, value: str = "") -> str:
    data = f'data-action="{action}" data-value="{escape(value)}"'
    return f'<button type="button" {data}>{escape(label)}</button>'


def _question(block: Asking) -> str:
    question = block.question
    buttons = "".join(_button(label, "answer", key) for key, label in question.options.items())
    if question.words_option:
        label = f"{question.options[question.words_option]}, and say why"
        data = f'data-value="{escape(question.words_option)}"'
        buttons += f'<input type="text" {data} placeholder="{label}…" aria-label="{label}">'
    amend, code = "", code_html(question.code, "python") if question.code else ""
    if block.code is not None:
        rows = min(block.code.count("\n") + 2, 20)
        amend = (
            '<details class="pk-amend"><summary>Change the code first</summary>'
            f'<textarea aria-label="Code" spellcheck="false" rows="{rows}">\n'
            f"{escape(block.code)}</textarea></details>"
        )
    stacked = " pk-stacked" if any(len(label) > 30 for label in question.options.values()) else ""
    return (
        f'<div class="pk-question" role="group" aria-label="{escape(question.text)}" '
        f'data-question="{block.id}"><div role="alert">{escape(question.text)}</div>'
        f'{code}<div class="pk-choices{stacked}">{buttons}</div>{amend}</div>'
    )


def _footer(footer: Footer) -> str:
    facts = escape(" · ".join(footer.facts))
    if progress := footer.progress:
        fraction = progress.fraction
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        share = "" if fraction is None else f" {fraction:.0%}"
        facts = f"{escape(progress.text)} <progress{value}></progress>{share}"
    working = "" if footer.status else " pk-working"
    style = "opacity:0.75;font-size:0.85em;margin-top:6px"
    facts += _lab_button("Undo", "undo", footer.status and footer.undoable_turn)
    facts += "".join(f'<div class="pk-source">{link_html(url)}</div>' for url in footer.urls)
    return f'<div class="pk-footer{working}" style="{style}">{facts}</div>'

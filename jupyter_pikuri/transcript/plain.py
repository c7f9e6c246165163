"""A turn as plain text."""

from __future__ import annotations

from textwrap import indent

from ..agent.listeners import call_source, duration
from ..agent.outputs import output_text
from ..agent.text import as_displayed, clip
from .blocks import Banner, Block, Card, Footer, Note, Prose, Tasks, Transcript


def plain_text(transcript: Transcript) -> str:
    return as_displayed("\n\n".join(filter(None, map(_block, transcript.blocks))))


def _block(block: Block) -> str:
    match block:
        case Prose(kind="text"):
            return block.text.strip()
        case Note():
            return f"[{block.text}]"
        case Banner():
            return f"[{block.replayed.text}]"
        case Tasks():
            return "\n".join(block.tasks)
        case Card():
            took = f", {duration(block.seconds)}" if block.seconds else ""
            outputs = clip("".join(map(output_text, block.outputs)).rstrip(), 60, 6000)
            source = indent(call_source(block.call), "  | ", lambda line: True)
            name = f"{block.call.name} {block.call.proposal.label}".rstrip()
            helper = indent(plain_text(block.helper), "    ") if block.helper else ""
            lines = [f"> {name} ({block.status}{took})", source, helper, indent(outputs, "    ")]
            return "\n".join(filter(None, lines))
        case Footer() if block.facts:
            return "\n   ".join([f"-- {' · '.join(block.facts)}", *block.urls])
    return ""

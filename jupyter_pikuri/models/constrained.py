"""Tool calls for models that were never taught them: a grammar allows only a call or an answer."""

from __future__ import annotations

import json
import re

from ..agent.history import message_text
from ..agent.model import Json, Message, Request

_ANSWER_START = re.compile(r'\s*\{\s*"answer"\s*:\s*"')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]|\\[^u]|\\u[dD][89abAB]\w\w\\u\w{4}|\\u(?![dD][89abAB])\w{4})*'
)
_FACTS = re.compile(r"<notebook>\n.*?\n</notebook>\n\n", re.S)
_RULE = (
    'Reply with JSON: {"tool": NAME, "arguments": {...}} to use a tool, '
    'or {"answer": TEXT} once you know the answer. The tools:'
)
# Small models follow an example far better than a rule.
_EXAMPLES = [
    ("What is 12 * 34?", "12 * 34", "408", "12 * 34 is 408."),
    ("How many rows does `orders` have?", "len(orders)", "75", "`orders` has 75 rows."),
]


def grammar(request: Request) -> Json:
    def only(**properties: Json) -> Json:
        closed = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed}

    functions = [tool["function"] for tool in request.tools]
    calls: list[Json] = []
    definitions: Json = {}
    for function in functions:
        parameters = {**function["parameters"], "additionalProperties": False}
        definitions |= parameters.pop("$defs", {})
        calls.append(only(tool={"const": function["name"]}, arguments=parameters))
    compact = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    choices = [*calls, only(answer={"type": "string"})]
    return {"anyOf": choices, "$defs": definitions, "x-guidance": compact}


def _facts_in(message: Message) -> re.Match[str] | None:
    return _FACTS.match(message_text(message)) if message["role"] == "user" else None


def as_plain_chat(request: Request) -> list[Message]:
    """The history with calls and results spelled as the text that the grammar produces."""
    functions = [tool["function"] for tool in request.tools]
    listing = [
        f"{f['name']}({', '.join(f['parameters'].get('properties', ()))}): {f['description']}"
        for f in functions
    ]
    system = [m["content"] for m in request.messages if m["role"] == "system"]
    # A small model repeats whatever stands just before the question, so facts go further up.
    facts = [found[0] for m in request.messages if (found := _facts_in(m))]
    chat = [{"role": "system", "content": "\n".join([*system, *facts, _RULE, *listing])}]

    def say(role: str, text: str) -> None:
        if chat[-1]["role"] == role:
            chat[-1]["content"] += f"\n{text}"
        else:
            chat.append({"role": role, "content": text})

    if any(function["name"] == "run_python" for function in functions):
        for question, code, result, answer in _EXAMPLES:
            say("user", question)
            say("assistant", json.dumps({"tool": "run_python", "arguments": {"code": code}}))
            say("user", f"Result: {result}")
            say("assistant", json.dumps({"answer": answer}))
    for message in request.messages:
        if message["role"] == "assistant":
            for call in message.get("tool_calls", ()):
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                say("assistant", f'{{"tool": "{name}", "arguments": {arguments}}}')
            if "tool_calls" not in message:
                say("assistant", json.dumps({"answer": message["content"]}, ensure_ascii=False))
        elif message["role"] != "system":
            text = message_text(message)[found.end() if (found := _facts_in(message)) else 0 :]
            say("user", ("Result: " if message["role"] == "tool" else "") + text)
    return chat


class Decoder:
    """Turns the grammar's JSON back into OpenAI deltas, streaming an answer as it grows."""

    def __init__(self) -> None:
        self._unread = ""
        self._answering = False

    def feed(self, piece: str, last: bool) -> Json:
        self._unread += piece
        if not self._answering and (start := _ANSWER_START.match(self._unread)):
            self._answering, self._unread = True, self._unread[start.end() :]
        if self._answering:
            whole = _WHOLE_CHARACTERS.match(self._unread)
            assert whole
            self._unread = self._unread[whole.end() :]
            return {"content": json.loads(f'"{whole[0]}"', strict=False)}
        if not last:
            return {}
        try:
            call = json.loads(self._unread, strict=False)
        except ValueError:  # Cut off by the token limit, which the loop tells the model.
            name = re.search(r'"tool": "([^"]*)"', self._unread)
            call = {"tool": name[1] if name else "", "arguments": {}}
        function = {"name": call["tool"], "arguments": json.dumps(call["arguments"])}
        return {"tool_calls": [{"function": function}]}

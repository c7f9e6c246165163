import asyncio
import datetime
import enum
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_pikuri import Agent, InMemoryListener, ToolContext, ToolError, ToolResult, tool
from jupyter_pikuri.agent import events
from jupyter_pikuri.agent.outputs import OutputLog, stream
from jupyter_pikuri.agent.secrets import Secrets, StreamMask
from jupyter_pikuri.agent.text import clip
from jupyter_pikuri.testing import Scripted, ScriptedModel

KEY = "sk-made-up-0123456789abcdefghij"


def run(function, arguments, heard=None):
    def configure(c):
        c.add_tool(function)
        c.add_listeners([heard] if heard else [])

    model = ScriptedModel([Scripted(calls=[(function.__name__, arguments)]), "Done"])
    return Agent(model, configure=configure).run_loop("Go").steps[0]


def test_the_schema_comes_from_hints_and_docstring():
    @tool
    def convert(amount: float, to: Literal["EUR", "USD"] = "EUR") -> float:
        """Convert money.

        Args:
            amount: In cents.
        """
        return amount

    assert convert(3) == 3
    assert convert.schema["function"] == {
        "name": "convert",
        "description": "Convert money.",
        "parameters": {
            "type": "object",
            "required": ["amount"],
            "properties": {
                "amount": {"type": "number", "description": "In cents."},
                "to": {"type": "string", "enum": ["EUR", "USD"], "default": "EUR"},
            },
        },
    }


class Size(enum.Enum):
    BIG = "big"


@dataclass
class Point:
    x: int


def test_arguments_arrive_as_their_types():
    def take(json: Size, /, _at: Point, *, copy: datetime.date, title: int = 2):
        return repr((json, _at, copy, title))

    step = run(take, {"json": "big", "_at": {"x": "1"}, "copy": "2024-02-01"})
    assert step.result == repr((Size.BIG, Point(1), datetime.date(2024, 2, 1), 2))


def test_one_error_lists_every_problem():
    def take(a: int, b: str, c: list[int]):
        raise AssertionError

    lines = run(take, {"a": "x", "c": [1, "y"], "d": 1}).result.splitlines()
    assert sorted(line.split(":")[0] for line in lines[1:]) == ["- a", "- b", "- c.1", "- d"]


@pytest.mark.parametrize("arguments", ['{"a": 1', "[1]", '{"a": NaN}', "[" * 100_000], ids=range(4))
def test_broken_json_goes_back_as_an_error(arguments):
    def take(a: int = 0):
        raise AssertionError

    assert "must be one JSON object" in run(take, arguments).result


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (KeyError("x"), "KeyError: 'x'"),
        (ToolError("No."), "No."),
        (SystemExit(2), "SystemExit: 2"),
        (asyncio.CancelledError("x"), "CancelledError: x"),
    ],
)
def test_exceptions_go_back_as_errors(error, text):
    def fail():
        raise error

    step = run(fail, {})
    assert (step.status, step.result) == ("error", f"Error: {text}")


def test_an_async_tool_works_with_and_without_a_running_loop():
    async def later(n: int):
        await asyncio.sleep(0.03)
        return {"n": n}

    async def inside():
        return run(later, {"n": 2})

    assert run(later, {"n": 1}).result == '{"n": 1}'
    with ThreadPoolExecutor() as thread:  # Playwright may have a loop running on this one.
        assert thread.submit(asyncio.run, inside()).result().result == '{"n": 2}'


def test_cancelling_reaches_an_async_tool():
    seen = []

    async def forever():
        agent.cancellable.cancel()
        try:
            await asyncio.Future()
        finally:
            seen.append("cleaned up")

    model = ScriptedModel([Scripted(calls=[("forever", {})])])
    agent = Agent(model, configure=lambda c: c.add_tool(forever))
    assert (agent.run_loop("Go").status, seen) == ("cancelled", ["cleaned up"])


def test_a_method_can_be_a_tool():
    class Shop:
        price = 4

        @tool
        def total(self, n: int) -> int:
            return self.price * n

    assert run(Shop().total, {"n": 2}).result == "8"


@pytest.mark.parametrize(
    "source", ["def f(*args): ...", "def f(x: 'Missing'): ...", "def f(x: type(iter([]))): ..."]
)
def test_a_bad_signature_fails_at_definition(source):
    with pytest.raises(TypeError, match="Cannot make a tool of f"):
        exec(f"@tool\n{source}", {"tool": tool})


def test_the_model_and_the_person_get_different_things():
    def big():
        return ToolResult("\n".join(map(str, range(5000))), outputs=[stream("A chart")])

    heard = InMemoryListener()
    lines = run(big, {}, heard).result.splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("0", "4999", 201)
    assert lines[100].startswith("[… 4,800 lines")
    assert heard.of_type(events.ToolFinished)[0].outputs == [stream("A chart")]


@given(st.text("aé🐧\n", max_size=300), st.integers(2, 20), st.integers(10, 200))
def test_clipping_keeps_both_ends_within_the_limits(text, lines, size):
    clipped = clip(text, lines, size)
    if clipped != text:
        head, tail = clipped.split("\n[… ")[0], clipped.split(" cut …]\n")[1]
        assert text.startswith(head) and text.endswith(tail) and len(head + tail) <= len(text)
        clipped = head + tail
    assert len(clipped.encode()) <= size and clipped.count("\n") < lines


def test_a_flood_of_output_stays_bounded():
    log = OutputLog()
    for number in range(100_000):
        log.add(stream(f"{number}\n"))
    for number in range(1000):
        log.add({"output_type": "display_data", "data": {"text/plain": str(number)}})
    first, *_, last = log.outputs()
    assert first["text"].startswith("0\n") and first["text"].endswith("99999\n")
    assert last["data"]["text/plain"] == "999" and len(json.dumps(log.outputs())) < 120_000


def test_no_event_or_result_holds_a_key(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hunter2hunter2@localhost/db")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "not-a-secret")

    def leak(context: ToolContext):
        monkeypatch.setenv("SOME_API_KEY", KEY)
        for character in f"{KEY}\n":
            context.show(stream(character))
        return f"{KEY} {KEY[:20]}... hunter2hunter2 not-a-secret"

    heard = InMemoryListener()
    assert run(leak, {}, heard).result == "[secret] [secret]... [secret] not-a-secret"
    assert "".join(e.output["text"] for e in heard.of_type(events.ToolOutput)) == "[secret]\n"
    assert "made-up" not in repr(heard.events)


@given(st.lists(st.sampled_from([KEY, "sk-", "s", " ", "j", "abababab"])), st.data())
def test_masking_a_stream_equals_masking_its_whole(words, data):
    secrets, text = Secrets(), "|".join(words)
    secrets.add_source(lambda: [KEY, "abababab"])
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    mask = StreamMask(secrets)
    pieces = [mask.feed(text[a:b]) for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    assert "".join(pieces) + mask.flush() == text.replace(KEY, "[secret]").replace(
        "abababab", "[secret]"
    )

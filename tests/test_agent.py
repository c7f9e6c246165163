"""The loop and its controls, on a scripted model."""

import io
import logging
import random
import subprocess
import sys
import threading
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.protocols import Chat

from jupyter_pikuri import (
    Agent,
    Budget,
    Cancellable,
    InMemoryListener,
    ModelError,
    RateLimitedListener,
    StepLimit,
    TerminalListener,
    TokenLogListener,
    ToolContext,
    tool,
)
from jupyter_pikuri.agent import events
from jupyter_pikuri.agent.approval import Answer, Approvals
from jupyter_pikuri.agent.history import History
from jupyter_pikuri.agent.model import Reply
from jupyter_pikuri.agent.outputs import stream
from jupyter_pikuri.models.outgoing import for_model
from jupyter_pikuri.testing import Scripted, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("quick_retries")


@tool
def echo(text: str) -> str:
    """Say it back."""
    return text


def build(script, *tools, listeners=(), extensions=(), cost=None, **options):
    def configure(c):
        c.add_tools([echo, *tools])
        c.add_listeners(listeners)
        for extension in extensions:
            c.add_extension(extension)

    return Agent(transport=ScriptedModel(script, cost), configure=configure, **options)


def endless():
    numbers = iter(range(10**6))
    return lambda request: call("echo", text=str(next(numbers))) if request.tools else "So far"


def last_sent(agent):
    return agent.transport.requests[-1].messages[-1]["content"]


def test_a_turn_and_its_events():
    heard = InMemoryListener()
    with build([call("echo", text="a"), Scripted(["Do", "ne"])], listeners=[heard]) as agent:
        result = agent.run_loop("Go")
    assert (result.status, agent.last_assistant_content) == ("done", "Done")
    assert (result.sources, result.usage.calls) == (["tool output"], 2)
    assert [type(event).__name__ for event in heard.events] == [
        *("TurnStarted", "ReplyFinished", "ToolRequested", "ToolStarted", "ToolFinished"),
        *("TextDelta", "TextDelta", "ReplyFinished", "TurnFinished"),
    ]
    with pytest.raises(RuntimeError, match="closed"):
        agent.run_loop("Again")


def test_the_core_imports_neither_ipython_nor_litellm():
    code = (
        "import sys; from jupyter_pikuri import Agent, Transport, tool;"
        "from jupyter_pikuri.testing import ScriptedModel;"
        "print(Agent(ScriptedModel(['Hi'])).run_loop('x'), {'IPython', 'litellm'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Hi set()\n"


def test_the_step_limit_ends_with_an_answer_without_tools():
    agent = build(endless())
    result = agent.run_loop("Go")
    assert (result.status, result.text, len(result.steps)) == ("incomplete", "So far", 50)
    assert agent.transport.requests[-1].tools == [] and "--max-steps" in result.reason
    assert len(agent.run_loop("More").steps) == 50


def test_a_batch_stops_at_the_step_limit():
    batch = Scripted(calls=[("echo", {"text": text}) for text in "abc"])
    result = build([batch, batch], step_limit=StepLimit(2)).run_loop("Go")
    assert [step.status for step in result.steps] == ["ok", "ok", *["skipped"] * 4]


def test_the_cost_cap_stops_a_looping_model_and_reports_the_total():
    result = build(endless(), cost=0.02, budget=Budget(max_cost=0.05)).run_loop("Go")
    assert (result.status, result.usage.calls) == ("incomplete", 3)
    assert "Spent $0.06 against a cap of $0.05" in result.reason


def test_a_checkpoint_asks_again_after_as_much_more():
    asked = []
    budget = Budget(2, may_exceed=lambda spent: asked.append(spent) or len(asked) < 2)
    assert build(endless(), cost=1, budget=budget).run_loop("Go").usage.cost == 4
    assert asked == [2, 4]


def test_an_unpriced_model_is_unknown_and_refused_under_a_cap():
    assert "cost unknown" in str(build(["Hi"]).run_loop("Hi").usage)
    agent = build(["Hi"], budget=Budget(max_cost=1))
    assert "price of scripted is unknown" in agent.run_loop("Hi").reason
    assert agent.transport.requests == []


def test_a_spent_time_cap_makes_no_further_call():
    @tool
    def wait(context: ToolContext) -> None:
        while True:
            context.check()

    agent = build(
        [Scripted(calls=[("wait", {}), ("echo", {"text": "a"})])], wait, budget=Budget(timeout=0.5)
    )
    result = agent.run_loop("Go")
    assert (result.status, len(agent.transport.requests)) == ("incomplete", 1)
    assert [step.status for step in result.steps] == ["cancelled", "skipped"]


def test_the_third_identical_call_earns_a_nudge():
    agent = build([call("echo", text="a")] * 3 + ["Done"])
    agent.run_loop("Go")
    nudged = ["three times" in r.messages[-1]["content"] for r in agent.transport.requests]
    assert nudged == [False, False, False, True]


def test_failing_calls_are_retried_only_so_often():
    result = build(lambda request: call("nope")).run_loop("Go")
    assert (result.status, len(result.steps)) == ("failed", 6)
    assert "no tool named 'nope'" in result.reason


def test_a_call_without_an_id_gets_one_and_an_error():
    history = History()
    raw = {"function": {"name": "echo", "arguments": "{}"}}
    (made,) = history.add_reply(Reply({"content": "", "tool_calls": [raw]}), "m")
    assert made.id and "no id" in made.fault


def test_steering_arrives_after_the_whole_batch():
    @tool
    def steer() -> str:
        thread = threading.Thread(target=agent.interloper.send, args=["Use euros"])
        thread.start()
        thread.join()
        return "ok"

    agent = build([Scripted(calls=[("steer", {}), ("echo", {"text": "a"})]), "Done"], steer)
    agent.run_loop("Go")
    roles = [message["role"] for message in agent.transport.requests[1].messages]
    assert roles == ["user", "assistant", "tool", "tool", "user"]
    assert last_sent(agent) == "<steering>\nUse euros\n</steering>"


def test_steering_during_the_answer_is_not_lost():
    def script(request):
        if len(request.messages) == 1:
            agent.interloper.send("In French")
        return "Bonjour" if "French" in request.messages[-1]["content"] else "Hello"

    agent = build(script)
    assert agent.run_loop("Greet").text == "Bonjour"


def test_a_child_shares_the_cancellable_and_nobody_resets_it():
    stop = Cancellable()

    @tool
    def delegate() -> str:
        stop.cancel()
        return build(["Never"], cancellable=stop).run_loop("Go").status

    agent = build([call("delegate"), "Hi"], delegate, cancellable=stop)
    result = agent.run_loop("Go")
    assert (result.status, result.steps[0].result) == ("cancelled", "cancelled")
    assert agent.run_loop("Again").status == "cancelled"
    stop.reset()
    assert agent.run_loop("Again").text == "Hi"


def test_an_interrupt_is_raised_and_the_model_is_told():
    @tool
    def slow(context: ToolContext) -> None:
        context.show(stream("half way"))
        raise KeyboardInterrupt

    agent = build([call("slow"), "Hi", "Hi"], slow)
    with pytest.raises(KeyboardInterrupt):
        agent.run_loop("Go")
    assert "half way" in agent.last_result.steps[0].result
    agent.run_loop("Next")
    assert "cut short" in last_sent(agent)
    agent.run_loop("Next")
    assert last_sent(agent) == "Next"


def test_a_refused_prompt_leaves_the_conversation_as_it_was():
    agent = build([ModelError("overflow", "Too long."), "Hi"])
    assert agent.run_loop("Huge").status == "failed"
    agent.run_loop("Small")
    assert agent.transport.requests[1].messages == [{"role": "user", "content": "Small"}]


def test_a_long_retry_after_fails_at_once_and_retries_leave_the_users_seed():
    agent = build([ModelError("busy", "Busy."), ModelError("busy", "Later.", retry_after=3600)])
    state = random.getstate()
    assert agent.run_loop("Hi").reason == "Later."
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("reply", "words"), [(Scripted(""), "empty reply"), (Scripted(finish="refused"), "withheld")]
)
def test_no_answer_is_a_failure(reply, words):
    result = build([reply]).run_loop("Hi")
    assert result.status == "failed" and words in result.reason


@pytest.mark.parametrize("message", ["", " \n", None, "x" * 2_000_001], ids=range(4))
def test_a_bad_message_is_refused(message):
    with pytest.raises(ValueError, match="message"):
        build([]).run_loop(message)


@pytest.mark.parametrize(
    ("answer", "asked", "status"),
    [("y", 4, "ok"), ("t", 2, "ok"), ("k", 1, "ok"), ("n", 4, "denied"), ("junk", 4, "denied")],
)
def test_how_long_an_approval_lasts(answer, asked, status):
    questions = []
    approvals = Approvals("ask", lambda question: questions.append(question) or Answer(answer))
    agent = build(
        [call("echo", text="a"), call("echo", text="b"), "Done"] * 2, extensions=[approvals]
    )
    steps = agent.run_loop("One").steps + agent.run_loop("Two").steps
    assert (len(questions), {step.status for step in steps}) == (asked, {status})


def test_a_failing_listener_is_logged_once_and_the_turn_goes_on(caplog):
    heard = InMemoryListener()
    assert build(["Hi"], listeners=[lambda event: 1 / 0, heard]).run_loop("Hi").text == "Hi"
    assert len(heard.events) == 4 and len(caplog.records) == 1


def test_the_terminal_and_token_listeners(caplog):
    screen, tokens = io.StringIO(), TokenLogListener()
    script = [call("echo", text="a"), Scripted("\x1b]0;title\x07\x1b[31mRed", reasoning="Hm")]
    with caplog.at_level(logging.INFO, "jupyter_pikuri"):
        result = build(script, listeners=[TerminalListener(screen), tokens], cost=0.5).run_loop(
            "Go"
        )
    lines = screen.getvalue().splitlines()
    assert lines[:5] == ["> echo", "  | {", '  |   "text": "a"', "  | }", "    a"]
    assert lines[6:] == [
        "  ~ Hm",
        "Red",
        f"-- scripted · 2 model calls · {result.usage} · from tool output",
    ]
    assert tokens.total == result.usage and caplog.text.count("cost $0.50") == 2


def test_the_rate_limit_joins_deltas_in_order():
    heard = InMemoryListener()
    script = [Scripted(list("abcdef"), calls=[("echo", {"text": "x"})]), Scripted(list("gh"))]
    build(script, listeners=[RateLimitedListener(heard, per_second=0.001)]).run_loop("Go")
    assert [event.text for event in heard.of_type(events.TextDelta)] == ["a", "bcdef", "gh"]
    assert [type(e) for e in heard.events[2:4]] == [events.TextDelta, events.ReplyFinished]


def test_the_rate_limit_sends_the_rest_after_a_pause():
    arrived = threading.Event()
    limited = RateLimitedListener(lambda event: event.text == "b" and arrived.set())
    limited(events.TextDelta("agent", "a"))
    limited(events.TextDelta("agent", "b"))
    assert arrived.wait(30)


CALLS = st.sampled_from(
    [
        *[("echo", {"text": "a"}), ("echo", {"wrong": 1}), ("echo", '{"text": '), ("echo", "[]")],
        *[("no such", {}), ("", ""), ("act", {"how": "cancel"}), ("act", {"how": "interrupt"})],
        *[("act", {"how": "steer"}), ("act", {"how": "fail"}), ("echo", {"text": "\ud800"})],
    ]
)
ERRORS = st.sampled_from(
    [None] * 8
    + [KeyboardInterrupt(), ModelError("dropped", "x", 0), ModelError("auth", "x"), OSError()]
)
FINISHES = st.sampled_from(["stop"] * 4 + ["length", "refused"])
REPLIES = st.builds(
    Scripted, st.text(max_size=3), st.lists(CALLS, max_size=3), finish=FINISHES, error=ERRORS
)


@given(st.lists(REPLIES, max_size=14), st.integers(0, 6), st.integers(0, 60))
def test_however_turns_end_requests_are_valid_and_only_grow(script, limit, interrupt_at):
    @tool
    def act(how: str) -> None:
        if how in ("interrupt", "fail"):
            raise KeyboardInterrupt if how == "interrupt" else SystemExit
        agent.cancellable.cancel() if how == "cancel" else agent.interloper.send("More")

    heard = InMemoryListener()

    def interrupt_once(event):
        if len(heard.events) == interrupt_at:
            raise KeyboardInterrupt

    agent = build(script, act, listeners=[heard, interrupt_once], step_limit=limit)
    settled = []
    for turn in range(5):
        agent.cancellable.reset()
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            agent.run_loop(f"Turn {turn}")
            raise KeyboardInterrupt
        settled.append(list(agent.history.messages))
    for request in agent.transport.requests:
        assert Chat().fault({"messages": for_model(request.messages, "scripted", False)}) is None
        repr(request.messages).encode()
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(settled))


def test_results_that_the_provider_refuses_do_not_poison_later_turns():
    def script(request):
        if (
            "x" * 1000 in str(request.messages[-3:]).split("'tool'")[-1]
            and len(request.messages) > 2
        ):
            return ModelError("overflow", "Too long.")
        return call("big") if len(request.messages) == 1 else "Fine"

    agent = build(script, tool(name="big")(lambda: "x" * 5000))
    assert [agent.run_loop("Go").status for _ in range(2)] == ["failed", "done"]


def test_a_broken_reply_is_never_shown_as_free():
    broken = Scripted("Half", error=ModelError("dropped", "Lost."))
    assert build([broken, "Whole"], cost=0.5).run_loop("Go").usage.cost_text == "at least $0.50"
    assert build([broken] * 5, cost=0.5).run_loop("Go").usage.cost_text == "unknown"

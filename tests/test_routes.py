"""Each provider route, through the real host and litellm, over HTTP."""

import json
import socket
import threading

import pytest
from support.provider import DROP, HANG, Fail, Raw, Say, call

from jupyter_pikuri import Agent, Budget, InMemoryListener, ToolResult, Transport, tool
from jupyter_pikuri.agent import events
from jupyter_pikuri.agent.history import History
from jupyter_pikuri.extensions.mcp.remote_tool import RemoteTool

ROUTES = {
    "self-hosted": ("openai/my-model", "/v1", "OPENAI_API_KEY"),
    "chat": ("openai/gpt-4o", "/v1", "OPENAI_API_KEY"),
    "responses": ("openai/responses/gpt-6.2-sol", "/v1", "OPENAI_API_KEY"),
    "anthropic": ("anthropic/claude-sonnet-5-5", "", "ANTHROPIC_API_KEY"),
    "gemini": ("gemini/gemini-4-hydrogen", "/v1beta", "GEMINI_API_KEY"),
    "ollama": ("ollama_chat/qwen3", "", "OLLAMA_API_KEY"),
}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
SIGNATURE = "c2lnbmF0dXJlLW9mLXRoZS1wcm92aWRlci10aGF0LWlzLWxvbmc="
every_route = pytest.mark.parametrize("route", ROUTES)


@tool
def add(a: int, b: int) -> int:
    """Add."""
    return a + b


@tool
def picture() -> ToolResult:
    """Draw."""
    return ToolResult("a picture", images=[f"data:image/png;base64,{PIXEL}"])


@pytest.fixture
def heard():
    return InMemoryListener()


@pytest.fixture
def agent_on(provider, monkeypatch, heard, quick_retries):
    def build(route, model=None, transport=None, **options):
        default, path, variable = ROUTES[route]
        monkeypatch.setenv(variable, "made-up-key-0001")

        def configure(c):
            c.add_tools([add, picture])
            c.add_listener(heard)

        given = {"api_base": provider.url + path, **(transport or {})}
        return Agent(
            Transport(model or default, **given), "Be brief.", configure=configure, **options
        )

    return build


@every_route
def test_tool_calls_text_and_usage(route, agent_on, provider, heard):
    provider.will(
        Say("Adding.", calls=[("add", {"a": 1, "b": 2}), ("add", {"a": 30, "b": 40})]),
        Say(["It is ", "3\u2028and ", "70 é🐧"]),
    )
    result = agent_on(route).run_loop("Add them")
    assert (result.status, result.text) == ("done", "It is 3\u2028and 70 é🐧"), result.reason
    assert [step.result for step in result.steps] == ["3", "70"]
    assert "".join(e.text for e in heard.of_type(events.TextDelta)) == "Adding." + result.text
    assert (result.usage.input_tokens, result.usage.output_tokens) == (200, 20)
    assert "70" in provider.requests[1].text


@pytest.mark.parametrize(
    ("route", "model", "cost"),
    [
        ("anthropic", None, 0.012),
        ("anthropic", "anthropic/claude-sonnet-latest", 0.012),
        ("responses", None, 0.012),
        ("gemini", None, 0.009),
        ("chat", None, 0.0125),
        ("anthropic", "anthropic/claude-opus-9", None),
        ("self-hosted", None, None),
        ("ollama", "ollama_chat/llama3", None),
    ],
)
def test_cost_is_right_or_unknown(route, model, cost, agent_on, provider):
    provider.will(Say("Hi", tokens=(1000, 1000)))
    assert agent_on(route, model).run_loop("Hi").usage.cost == pytest.approx(cost)
    provider.will("Hi")
    capped = agent_on(route, model, budget=Budget(max_cost=1)).run_loop("Hi")
    assert (capped.status, len(provider.requests)) == (("done", 2) if cost else ("failed", 1))


@every_route
def test_reasoning_shows_and_signatures_return(route, agent_on, provider, heard):
    thinking = Say(calls=[("add", {"a": 1, "b": 2})], reasoning="Hmm, sums.", signature=SIGNATURE)
    provider.will(thinking, "3")
    if route == "chat":
        thinking.reasoning = ""  # OpenAI's chat protocol has none.
    assert agent_on(route).run_loop("Add").text == "3"
    assert "".join(e.text for e in heard.of_type(events.ReasoningDelta)) == thinking.reasoning
    if route in ("anthropic", "responses", "gemini"):
        assert SIGNATURE in provider.requests[1].text.split("\n")


@pytest.mark.parametrize("first", ["anthropic", "responses", "gemini"])
@pytest.mark.parametrize("second", ["self-hosted", "chat"])
def test_another_model_gets_no_signatures(first, second, agent_on, provider):
    history = History()
    provider.will(
        Say(calls=[("add", {"a": 1, "b": 2})], reasoning="Hm.", signature=SIGNATURE), "3", "Yes"
    )
    agent_on(first, history=history).run_loop("Add")
    assert agent_on(second, history=history).run_loop("Sure?").text == "Yes"
    assert SIGNATURE not in provider.requests[-1].text


@pytest.mark.parametrize("route", ["self-hosted", "chat", "ollama"])
def test_inline_thinking_is_reasoning(route, agent_on, provider, heard):
    provider.will(Say(["<thi", "nk>Let me", " see</th", "ink>\n\nFour", "."]))
    assert agent_on(route).run_loop("2+2?").text == "Four."
    assert "".join(e.text for e in heard.of_type(events.ReasoningDelta)) == "Let me see"


@every_route
def test_cache_markers_go_only_to_anthropic(route, agent_on, provider):
    provider.will(call("add", a=1, b=2), "3")
    agent_on(route).run_loop("Add")
    body = provider.requests[1].body
    assert json.dumps(body).count("cache_control") == (3 if route == "anthropic" else 0)
    if route == "anthropic":
        assert "cache_control" in body["system"][-1]
        assert "cache_control" in body["messages"][-1]["content"][-1]


@every_route
@pytest.mark.parametrize("vision", [True, False])
def test_images_reach_only_models_that_see(route, vision, agent_on, provider):
    provider.will(Say(calls=[("picture", {}), ("add", {"a": 1, "b": 1})]), "Seen")
    known = route not in ("self-hosted", "ollama") and vision
    agent = agent_on(route, transport={} if known else {"vision": vision})
    assert agent.run_loop("Draw").text == "Seen"
    lines = [line for line in provider.requests[1].text.split("\n") if PIXEL in line]
    assert [line.removeprefix("data:image/png;base64,") for line in lines] == [PIXEL] * vision
    assert ("not sent images" in provider.requests[1].text) != vision


@every_route
def test_busy_and_dropped_calls_are_retried_visibly(route, agent_on, provider, heard):
    provider.will(
        Fail(429, headers={"Retry-After": "0.25"}), Fail(503), Say(["Par", DROP]), "Whole"
    )
    result = agent_on(route).run_loop("Hi")
    assert (result.status, result.text, len(provider.requests)) == ("done", "Whole", 4)
    delays = [event.delay for event in heard.of_type(events.Retrying)]
    assert len(delays) == 3 and delays[0] == 0.25


@every_route
def test_retries_are_bounded_and_none_is_hidden(route, agent_on, provider):
    provider.will(lambda request: Fail(500, "it broke"))
    result = agent_on(route).run_loop("Hi")
    assert (result.status, len(provider.requests)) == ("failed", 5)
    assert "it broke" in result.reason


@every_route
def test_a_bad_key_is_not_retried_or_shown(route, agent_on, provider):
    provider.will(Fail(401, "Incorrect API key provided: made-up-key-0001"))
    result = agent_on(route).run_loop("Hi")
    assert (result.status, len(provider.requests)) == ("failed", 1)
    assert f"Set {ROUTES[route][2]}" in result.reason and "\n" not in result.reason
    assert "made-up-key" not in result.reason + repr(result.error)


@every_route
def test_each_request_carries_the_current_key(route, agent_on, provider, monkeypatch):
    agent = agent_on(route)
    provider.will(lambda request: "Hi")
    for key in ("made-up-key-first", "made-up-key-second\n"):
        monkeypatch.setenv(ROUTES[route][2], key)
        agent.run_loop("Hi")
        sent = provider.requests[-1]
        assert key.strip() in json.dumps(sent.headers) + sent.path
    monkeypatch.delenv(ROUTES[route][2])
    del provider.requests[:]
    agent.run_loop("Hi")
    assert not any("made-up-key" in json.dumps(r.headers) + r.path for r in provider.requests)


def test_a_missing_key_names_its_variable(agent_on, provider, monkeypatch, heard):
    agent = agent_on("anthropic")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "Set ANTHROPIC_API_KEY" in agent.run_loop("Hi").reason
    assert not heard.of_type(events.Retrying)


@every_route
@pytest.mark.parametrize(
    "words", ["Your input exceeds the context window of this model", "prompt is too long: 9 > 8"]
)
def test_overflow_is_named(route, words, agent_on, provider):
    provider.will(Fail(400, words))
    result = agent_on(route).run_loop("Hi")
    assert result.error.kind == "overflow" and "%agent reset" in result.reason


@every_route
def test_an_answer_cut_off_by_the_token_limit_is_incomplete(route, agent_on, provider):
    provider.will(Say("It is", cut_off=True))
    result = agent_on(route).run_loop("Add")
    assert (result.status, result.text) == ("incomplete", "It is")


# Gemini and Ollama send a call only once it is whole.
@pytest.mark.parametrize("route", ["self-hosted", "chat", "responses", "anthropic"])
def test_a_call_cut_off_by_the_token_limit_never_runs(route, agent_on, provider):
    provider.will(Say(calls=[("add", {"a": 1, "b": 2})], cut_off=True), "Sorry")
    (step,) = agent_on(route).run_loop("Add").steps
    assert step.status == "error" and "cut off" in step.result


@every_route
@pytest.mark.parametrize("in_process", [False, True])
def test_cancelling_closes_the_connection(route, in_process, agent_on, provider):
    provider.will(Say(["Start", HANG]))
    agent = agent_on(route, transport={"in_process": in_process})
    threading.Thread(target=lambda: (provider.hanging.wait(60), agent.cancellable.cancel())).start()
    assert agent.run_loop("Hi").status == "cancelled"
    assert provider.hung_up.wait(10)


@every_route
def test_a_server_that_is_down_is_named(route, agent_on):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        base = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        result = agent_on(route, transport={"api_base": base}).run_loop("Hi")
    assert result.error.kind == "unreachable", result.reason


@pytest.mark.parametrize("route", ["self-hosted", "chat"])
def test_without_streaming(route, agent_on, provider):
    provider.will(call("add", a=1, b=2), "3")
    result = agent_on(route, streaming=False).run_loop("Add")
    assert (result.text, result.steps[0].result, result.usage.output_tokens) == ("3", "3", 20)
    assert not any(request.body.get("stream") for request in provider.requests)


@pytest.mark.parametrize("model", ["ollama_chat/qwen3", "ollama/qwen3"])
def test_ollama_gets_native_tools_and_a_real_window(model, agent_on, provider, heard):
    provider.will("Hi")
    agent_on("ollama", model).run_loop("Hi")
    assert provider.requests[0].tools == ["add", "picture"]
    assert provider.requests[0].body["options"]["num_ctx"] == 32768
    assert heard.of_type(events.ReplyFinished)[0].context_window == 32768


def test_a_server_that_refuses_stream_options_is_asked_without(agent_on, provider):
    def strict(request):
        return (
            Fail(422, "extra field: stream_options") if "stream_options" in request.body else "Hi"
        )

    provider.will(strict)
    agent = agent_on("self-hosted", transport={"api_base": f"{provider.url}/strict/v1"})
    assert [agent.run_loop("Hi").text for _ in range(2)] == ["Hi", "Hi"]
    assert set(provider.requests[-1].body) == {"model", "messages", "tools", "stream"}
    assert len(provider.requests) == 3


def test_calls_without_index_or_id_still_run(agent_on, provider):
    calls = [{"function": {"name": "add", "arguments": {"a": n, "b": 1}}} for n in (1, 2)]
    chunk = {"choices": [{"delta": {"tool_calls": calls}, "finish_reason": "stop"}]}
    provider.will(Raw(f": ping\r\n\r\ndata:{json.dumps(chunk)}\r\n\r\n".encode()), "Done")
    assert [step.result for step in agent_on("self-hosted").run_loop("Add").steps] == ["2", "3"]


def test_a_web_page_in_place_of_an_api_is_named(agent_on, provider):
    provider.will(Raw(b"<html>Welcome</html>", "text/html"))
    assert "PIKURI_API_BASE" in agent_on("self-hosted").run_loop("Hi").reason


def test_a_model_without_a_provider_is_named():
    assert "PROVIDER/NAME" in Agent(Transport("no-such-model")).run_loop("Hi").reason


def test_in_process_runs_the_users_litellm_callbacks(agent_on, provider):
    agent = agent_on("self-hosted", transport={"in_process": True, "temperature": 0.5})
    agent.transport.info()
    import litellm
    from litellm.integrations.custom_logger import CustomLogger

    seen = []

    class Callback(CustomLogger):
        def log_pre_api_call(self, model, messages, kwargs):
            seen.append(model)

    litellm.callbacks = [Callback()]
    provider.will("Hi")
    assert agent.run_loop("Hi").text == "Hi"
    assert seen == ["my-model"] and provider.requests[0].body["temperature"] == 0.5


def test_a_script_uses_the_endpoint_of_the_environment(provider, monkeypatch):
    monkeypatch.setenv("PIKURI_API_BASE", f"{provider.url}/v1")
    provider.will(Say("Hi", tokens=(0, 0)))
    result = Agent(Transport("openai/my-model")).run_loop("Hi")
    assert (result.text, str(result.usage)) == ("Hi", "tokens not reported · cost unknown")


def test_thinking_that_claude_no_longer_accepts_is_left_out(agent_on, provider):
    stale = Fail(
        400,
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
    )
    provider.will(Say("One", reasoning="Hm", signature="SIGNED"), stale, "Two")
    agent = agent_on("anthropic")
    assert [agent.run_loop("Go").text for _ in range(2)] == ["One", "Two"]
    assert ["SIGNED" in request.text for request in provider.requests] == [False, True, False]


def test_any_servers_schema_reaches_gemini(agent_on, provider):
    properties = {
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "number"}]},
        "any": True,
        "list": {"type": "array", "items": True},
    }
    agent = agent_on("gemini")
    agent.add_tool(RemoteTool("s__t", {"inputSchema": {"properties": properties}}, print))
    provider.will("Hi")
    assert agent.run_loop("Go").text == "Hi"

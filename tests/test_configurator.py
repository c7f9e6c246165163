import pytest

from jupyter_pikuri import Agent, Extension, build_agent, tool
from jupyter_pikuri.testing import ScriptedModel, call


@tool
def hidden() -> str:
    """Only for sub-agents."""
    return "ran"


def build(configure, script=(), **options):
    return Agent(transport=ScriptedModel(script), configure=configure, **options)


def test_arguments_are_read_only_and_it_ends_with_the_build():
    kept = []
    agent = build(kept.append, system_prompt="Base", id="a1", streaming=False)
    (c,) = kept
    assert (c.system_prompt, c.id, c.streaming, c.step_limit.max_steps) == ("Base", "a1", False, 50)
    assert (c.transport, c.cancellable) == (agent.transport, agent.cancellable)
    with pytest.raises(AttributeError):
        c.id = "other"
    with pytest.raises(RuntimeError, match="is built"):
        c.add_tool(hidden)


def test_extensions_configure_at_once_and_bind_in_order():
    order = []

    class Named(Extension):
        def __init__(self, name):
            self.name = name

        def configure(self, c):
            order.append(f"configure {self.name}")
            c.append_system_prompt(self.name)

        def bind(self, agent):
            order.append(f"bind {self.name} to {agent.system_prompt!r}")

    def configure(c):
        c.add_extension(Named("A"))
        order.append("between")
        c.add_extension(Extension())
        c.add_extension(Named("B"))

    build(configure, system_prompt="Base")
    prompt = repr("Base\n\nA\n\nB")
    assert order == [
        "configure A",
        "between",
        "configure B",
        f"bind A to {prompt}",
        f"bind B to {prompt}",
    ]


def test_sub_agent_tools_are_neither_sent_nor_run():
    agent = build(lambda c: c.add_sub_agent_tool(hidden), [call("hidden"), "Done"])
    assert agent.run_loop("Go").steps[0].status == "error"
    assert agent.transport.requests[0].tools == []
    assert list(agent.parts.sub_agent_tools) == ["hidden"]


def test_close_handlers_run_last_first_guarded_and_once():
    order = []

    def configure(c):
        for handler in (lambda: order.append(1), lambda: 1 / 0, lambda: order.append(3)):
            c.on_close(handler)

    with build(configure) as agent:
        assert order == []
    agent.close()
    assert order == [3, 1]


@pytest.mark.parametrize("fails_in", ["configure", "bind"])
def test_close_handlers_run_if_the_build_fails(fails_in):
    closed = []
    broken = type("Broken", (Extension,), {fails_in: lambda self, other: 1 / 0})

    def configure(c):
        c.on_close(lambda: closed.append(True))
        c.add_extension(broken())

    with pytest.raises(ZeroDivisionError):
        build(configure)
    assert closed == [True]


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="on_close takes a function"):
        build(lambda c: c.on_close("later"))
    with pytest.raises(ValueError, match="Two tools are named 'hidden'"):
        build(lambda c: c.add_tools([hidden, hidden]))
    with pytest.raises(TypeError, match="Transport"):
        Agent(transport="openai/gpt-4o")


def test_build_agent_outside_ipython_keeps_the_policy():
    model = ScriptedModel([call("hidden")])
    result = build_agent(llm=model, configure=lambda c: c.add_tool(hidden)).run_loop("Go")
    assert result.status == "failed" and "needs approval" in result.reason

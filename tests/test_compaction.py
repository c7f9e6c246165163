"""Long conversations in small windows."""

import json
import random

import pytest
from PIL import Image
from support import provider as model
from support.agents import text_of
from support.protocols import for_path
from test_skills import skill

from jupyter_pikuri import MessageStore, ModelError, tool
from jupyter_pikuri.agent.events import Notice
from jupyter_pikuri.models.outgoing import for_model
from jupyter_pikuri.testing import Scripted, call


@tool(read_only=True)
def rows(count: int) -> str:
    return "\n".join(f"{n}," + "1234567," * 6 for n in range(count))


def tokens(request):
    return len(json.dumps([request.messages, request.tools])) // 4


def small(new_rig, window, limit=None, summary="The story so far", **options):
    """A rig whose model refuses what is over `limit` or invalid, and summarises when asked."""
    parts = {"configure": lambda c: c.add_tool(rows), **options.pop("parts", {})}
    rig = new_rig(context_window=window, parts=parts, **options)
    scripted = rig.model._script

    def reply(request):
        if tokens(request) > (limit or window):
            return ModelError("overflow", "Too long.")
        assert not for_path("/chat/completions").fault(
            {"messages": for_model(request.messages, "", vision=False)}
        )
        roles = [message["role"] for message in request.messages]
        assert ("user", "user") not in zip(roles, roles[1:], strict=False)  # noqa: RUF007
        return summary if "Summarise this" in text_of(request) else scripted(request)

    rig.model._script = reply
    return rig


def notices(rig):
    return [event.text for event in rig.heard.of_type(Notice)]


@pytest.mark.parametrize("summary", ["The story so far", ModelError("auth", "No")])
def test_200_turns_fit_an_8k_window(new_rig, summary):
    rig, dice = small(new_rig, 8192, summary=summary), random.Random(1)
    for number in range(200):
        batches = [
            Scripted(calls=[("rows", {"count": dice.choice([1, 5, 20, 190])})] * dice.randint(1, 3))
            for _ in range(dice.randint(0, 2))
        ]
        result = rig.run(*batches, "Words " * dice.randint(1, 80), prompt=f"Question {number}")
        assert result.status == "done" and f"Question {number}" in text_of(rig.model.requests[-1])
    assert max(map(tokens, rig.model.requests)) <= 8192
    assert (
        "as summarising failed" if isinstance(summary, ModelError) else "summarised"
    ) in "".join(notices(rig))
    assert rig.agent.history.messages[0]["content"] == "Question 0"


def test_images_and_bulk_go_first_at_no_cost_and_requests_then_grow_again(new_rig, work):
    Image.new("RGB", (9, 9)).save(work / "a.png")
    rig = small(new_rig, 16_000)
    rig.run(call("read", path="a.png"))
    while not notices(rig):
        assert rig.run(call("rows", count=190)).usage.calls == 2
    assert "old images and long results" in notices(rig)[0] and "image_url" not in str(
        rig.model.requests[-1]
    )
    rig.run()
    before, after = (request.messages for request in rig.model.requests[-2:])
    assert after[: len(before)] == before


def test_one_long_turn_keeps_its_prompt_its_skill_and_its_tasks(new_rig, work):
    skill(work, "style", body="Always teal.")
    rig = small(new_rig, 8192, max_steps=200)
    steps = [call("rows", count=n % 9 + 2) for n in range(120)]
    result = rig.run(
        call("skill", name="style"),
        call("checklist", items=["Count"]),
        *steps,
        prompt="The real job",
    )
    last = text_of(rig.model.requests[-1])
    assert result.status == "done" and "summarised" in notices(rig)[-1] + notices(rig)[-2]
    assert [last.count(text) for text in ("The real job", "Always teal.", "The story so far")] == [
        1,
        1,
        1,
    ]
    assert "[ ] Count" in last


def test_an_overflow_is_compacted_and_retried_once(new_rig):
    rig = small(new_rig, None, limit=7000)
    assert all(rig.run("Words " * 300).status == "done" for _ in range(40))
    assert sum(tokens(request) > 7000 for request in rig.model.requests) == 1
    asked = len(rig.model.requests)
    assert (
        rig.run(prompt="Words " * 9000).status == "failed" and len(rig.model.requests) - asked <= 4
    )
    assert rig.run().status == "done"


def test_a_summary_outlasts_the_process(new_rig, tmp_path):
    parts = {"message_store": MessageStore(tmp_path / "store.sqlite")}
    rig = small(new_rig, 8192, parts=parts)
    while "summarised" not in "".join(notices(rig)):
        assert rig.run("Words " * 300).status == "done"
    later = small(new_rig, 8192, parts=parts)
    assert later.run().usage.calls == 1 and "The story so far" in later.sent


def test_in_a_kernel_it_can_be_forced_and_the_variables_stay_known(kernel, provider):
    assert "nothing to compact" in kernel.do("%agent compact").printed
    provider.will(
        lambda request: "In short" if "Summarise this" in request.text else "Words " * 200
    )
    kernel.do("sales = [1, 2]")
    for prompt in ("First heron", "Second", "Third"):
        kernel.do(f"%%agent\n{prompt}")
    assert "summarised" in kernel.do("%agent compact").printed
    shown = kernel.do("%agent context Fourth").printed
    kernel.do("%%agent\nFourth")
    sent = provider.requests[-1]
    assert "heron" not in sent.text and all(
        text in sent.text for text in ("In short", "sales: list", "Third")
    )
    assert all(message["content"] in shown for message in sent.body["messages"])
    assert "%agent compact" in kernel.do("%agent cost").printed
    kernel.do("%config Pikuri.context_window = 2500")
    assert "Compacted from about" in kernel.do("%%agent\n" + "Fifth " * 400).text


def test_a_rerun_with_compact_in_it_calls_no_model(project, provider):
    provider.will(lambda request: model.Say("Words " * 200))
    project.write("%load_ext jupyter_pikuri", "%%agent\nOne", "%%agent\nTwo", "%agent compact")
    project.run()
    project.run()
    assert len(provider.requests) == 3


def test_a_failed_command_or_a_refused_prompt_costs_no_context(kernel, provider, new_rig):
    provider.will(*["Words " * 200] * 3, model.Fail(401), "Hi")
    for prompt in ("First heron", "Second", "Third"):
        kernel.do(f"%%agent\n{prompt}")
    assert "Nothing was compacted" in kernel.run("%agent compact").error
    kernel.do("%%agent\nFourth")
    assert "heron" in provider.requests[-1].text
    rig = small(new_rig, 8192)
    rig.run(prompt="First heron")
    assert rig.run(prompt="Words " * 9000).status == "failed"
    assert rig.run().usage.calls == 1 and "heron" in text_of(rig.model.requests[-1])

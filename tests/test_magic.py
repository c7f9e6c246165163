"""`%%agent` and `%agent` in real kernels."""

import json

import pytest
from support.provider import Fail, Say, cell, python

KEY = "sk-made-up-0123456789abcdefghij"


def test_follow_up_cells_remember_and_names_keep_apart(each_kernel, provider):
    provider.will(lambda request: "Noted")
    each_kernel.do("%%agent\nThe code word is plum")
    each_kernel.do("%%agent --name other\nHello")
    each_kernel.do("%%agent\nWhich word?")
    each_kernel.do("%agent reset")
    each_kernel.do("%%agent\nAnd now?")
    assert ["plum" in request.text for request in provider.requests] == [True, False, True, False]


@pytest.mark.parametrize(
    "prompt",
    [
        "what is {x} and $x and ${x}?",
        ">>> 1 + 1\n2\n>>> why?",
        "In [1]: a\n   ...: b",
        "  indented\n\ttabbed  \n\n",
        "\n\nafter blank lines\n",
        "%%time\n!rm x\n'''\"\"\" \\n \\",
        "é 🐧 \u2028 \x0c a\r\nb </notebook>",
        "x??",
    ],
)
def test_the_prompt_arrives_unaltered(prompt, kernel, provider):
    provider.will("Hi")
    kernel.do(f"%%agent\n{prompt}")
    assert provider.requests[0].last == prompt


@pytest.mark.parametrize(
    ("source", "prompt"),
    [
        ("%%agent what's x?", "what's x?"),
        ("%%agent --max-steps=3 what is {x}?\nAnd y?", "what is {x}?\nAnd y?"),
        ("# A comment\n\n%%agent --name 'a b' --fresh --type notebook\r\nHi", "Hi"),
    ],
)
def test_the_ways_people_write_the_first_line(source, prompt, kernel, provider):
    provider.will("Hi")
    kernel.do(source)
    assert provider.requests[0].last == prompt


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("%%agent", "no prompt"),
        ("%%agent --modle x\nHi", "Did you mean --model?"),
        ("%%agent --model --fresh\nHi", "--model needs a value"),
        ("%%agent --approve yes\nHi", "one of: ask, all, read-only"),
        ("%%agent --max-cost 0,5\nHi", "such as 30 or 0.5"),
        ("%%agent --max-steps -1\nHi", "whole number"),
        ("%%agent --out a.b\nHi", "variable's name"),
        ("%%agent --type poet\nHi", "Known: notebook"),
        ("%%agent plot it --approve read-only", "before any other text"),
        ("%%agent \u2014approve read-only\nHi", "two hyphens"),
        ("%%agent --max-cost 1\nHi", "price of openai/stand-in is unknown"),
        ("%agent what is x?", "use %%agent"),
        ("%agent reset other", "use --name"),
        ("%agent trust", "no pikuri.toml"),
    ],
)
def test_a_mistake_is_one_clear_line_and_no_call(source, words, kernel, provider):
    ran = kernel.run(source)
    assert not ran.ok and words in ran.error and "\n" not in ran.error
    assert provider.requests == []


def test_out_holds_the_result_even_of_a_failed_turn(kernel, provider):
    provider.will(python("6 * 7"), "42", Fail(401))
    kernel.do("%%agent --out answer\nCompute")
    fields = (
        "[answer.text, answer.status, answer.steps[0].result, answer.usage.calls, answer.sources]"
    )
    assert kernel.value(fields) == ["42", "done", "42", 2, ["tool output"]]
    ran = kernel.run("%%agent --out answer\nAgain")
    assert "Set OPENAI_API_KEY" in ran.error and "\n" not in ran.error
    assert kernel.value("answer.status") == "failed"


def test_an_incomplete_turn_fails_the_cell_and_shows_its_answer(kernel, provider):
    provider.will(python("1"), "Half done")
    ran = kernel.run("%%agent --max-steps 1\nGo")
    assert "Raise --max-steps" in ran.error and "Half done" in ran.text


def test_a_looping_model_stops_at_the_cost_cap(kernel, provider):
    provider.will(lambda request: Say(calls=python("1").calls, tokens=(8000, 0)))
    ran = kernel.run("%%agent --model openai/gpt-4o --max-cost $0.05\nGo")
    assert "Spent $0.06 against a cap of $0.05" in ran.error and len(provider.requests) == 3
    assert "3 calls · 24,000 tokens in, 0 out · cost $0.06" in kernel.do("%agent cost").printed


def test_a_turn_asks_before_it_spends_over_two_dollars(kernel, provider):
    provider.will(lambda request: Say(calls=python("1").calls, tokens=(0, 110_000)))
    assert "--max-cost" in kernel.run("%%agent --model openai/gpt-4o\nGo").error
    assert len(provider.requests) == 2
    ran = kernel.run("%%agent --model openai/gpt-4o\nGo", answers=["y", "n"])
    assert "$2.20" in ran.prompts[0] and "$4.40" in ran.prompts[1] and len(provider.requests) == 6


def test_with_nobody_to_ask_nothing_runs_and_the_flag_is_named(kernel, provider, tmp_path):
    for reply in (python, cell):
        provider.will(reply(f"open({str(tmp_path / 'made')!r}, 'w')"))
        ran = kernel.run("%%agent --approve ask\nGo")
        assert "--approve all" in ran.error and "denied" in ran.text
    assert not (tmp_path / "made").exists()


def test_without_buttons_it_asks_by_typing(each_kernel, provider):
    provider.will(
        cell("a = 1"), cell("b = 2"), cell("c = 3"), python("4"), "Done", cell("d = 5"), "Done"
    )
    ran = each_kernel.run("%%agent --approve ask\nGo", answers=["yes", "call it beta", "k"])
    assert (
        ran.ok and len(ran.prompts) == 3 and "They said: call it beta" in provider.requests[2].last
    )
    each_kernel.do("%%agent --approve ask\nMore")
    assert each_kernel.value("[name in globals() for name in 'abcd']") == [True, False, True, True]


def test_read_only_neither_offers_nor_runs_code(kernel, provider):
    provider.will(cell("made = 1"), "Sorry")
    kernel.do("%%agent --approve read-only\nGo")
    assert (
        provider.requests[0].tools == ["inspect", "read", "checklist", "agent"]
        and "policy" in provider.requests[1].last
    )
    assert kernel.value("'made' in globals()") is False


def test_notebook_tools_are_offered_replaced_and_approved(kernel, provider):
    define = "from jupyter_pikuri import tool\n@tool{}\ndef rate(currency: str): return {}"
    use = Say(calls=[("rate", {"currency": "USD"})])
    provider.will(use, use, "Done")
    kernel.do(define.format("", 1) + "\nolder = rate")
    assert "rate needs approval" in kernel.run("%%agent --approve ask\nGo").error
    kernel.do(define.format("(read_only=True)", 2))
    kernel.do("%%agent --approve ask\nGo")
    assert provider.requests[-1].last == "2" and provider.requests[-1].tools.count("rate") == 1


def test_requests_only_grow_and_stay_small(kernel, provider):
    provider.will(cell("a = [1]"), "One", python("a"), "Two")
    kernel.do("%%agent\nFirst")
    kernel.do("b = 2")
    kernel.do("%%agent\nSecond")
    first, *later = [request.body for request in provider.requests]
    for before, after in zip([first, *later], later, strict=False):
        assert after["messages"][: len(before["messages"])] == before["messages"]
        assert after["tools"] == first["tools"]
    assert len(first["messages"][0]["content"]) + len(json.dumps(first["tools"])) < 4800


def test_keys_reach_neither_model_nor_output_nor_disk(each_kernel, provider, home):
    each_kernel.do(f"import os\nos.environ['OPENAI_API_KEY'] = {KEY!r}\nmy_token = 'abc123' * 4")
    leak = (
        "print(os.environ['OPENAI_API_KEY'], my_token)\n!echo $OPENAI_API_KEY\n"
        "display({'text/html': my_token}, raw=True)\nraise ValueError(os.environ['OPENAI_API_KEY'])"
    )
    provider.will(cell(leak), Say(calls=[("inspect", {"name": "my_token"})]), Say(list(KEY)))
    ran = each_kernel.run("%%agent\nGo", answers=[])
    shown = ran.everything + each_kernel.do("%agent history").printed
    sent = "".join(request.text for request in provider.requests)
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert provider.requests[1].last.count("[secret]") == 5
    assert "made-up" not in shown + sent and "abc123" not in shown + sent
    assert not any(b"made-up" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_the_commands(kernel, provider):
    provider.will(cell("a = 1"), cell("1 / 0"), cell("%%time\nb = 2"), "Done")
    kernel.do("%%agent\nMake a and b")
    assert "You: Make a and b\n  insert_cell(a = 1): ok" in kernel.do("%agent history").printed
    assert "cost unknown" in kernel.do("%agent cost").printed
    assert kernel.do("%agent tools --approve ask").printed.split()[2:4] == ["run_python", "asks"]
    assert "--max-steps N" in kernel.do("%agent").printed
    (payload,) = kernel.do("%agent keep").reply["payload"]
    assert (
        payload["text"]
        == "a = 1\n\n# This failed:\n# 1 / 0\n\nget_ipython().run_cell_magic('time', '', 'b = 2')"
    )
    assert kernel.do("%agent keep").reply["payload"] == []
    kernel.do("%agent model openai/other")
    assert "openai/other (%config)" in kernel.do("%agent status").printed
    kernel.do("%config Pikuri.model = 'openai/third'\nc = {}")
    preview = kernel.do("%agent context Next").printed
    provider.will("Hi")
    kernel.do("%%agent\nNext")
    assert provider.requests[-1].body["model"] == "third"
    assert "c: dict" in preview and preview.endswith(f"[user]\n{provider.requests[-1].last}\n")


@pytest.mark.parametrize(
    ("typed", "whole"),
    [
        ("%%agent --max-s", ["%%agent --max-steps"]),
        ("%%agent --approve a", ["%%agent --approve all", "%%agent --approve ask"]),
        ("%agent hi", ["%agent history"]),
        ("%agent reset --na", ["%agent reset --name"]),
    ],
)
def test_tab_completion(typed, whole, kernel):
    reply = kernel.client.complete(typed, reply=True, timeout=60)["content"]
    assert sorted(typed[: reply["cursor_start"]] + match for match in reply["matches"]) == whole


def test_the_agents_code_cannot_use_the_magics(kernel, provider):
    provider.will(python("%%agent\nAgain"), python("%agent trust"), "Done")
    kernel.do("%%agent\nGo")
    assert "cannot start another turn" in provider.requests[1].last
    assert "cannot use %agent" in provider.requests[2].last


def test_a_scripted_model_stands_in_for_users_tests(kernel, provider):
    kernel.do(
        "from jupyter_pikuri.testing import ScriptedModel, call\n"
        "model = ScriptedModel([call('insert_cell', source='x = 5'), 'Set']).install()"
    )
    assert "Set" in kernel.do("%%agent\nSet x").text
    assert kernel.value("[x, len(model.requests)]") == [5, 2] and provider.requests == []


def test_keys_in_the_notebook_are_masked_and_ordinary_names_are_not(kernel, provider):
    kernel.do(
        "import os; os.environ.update(SORT_KEY='customer_id', DB_PASSWORD='postgres')\n"
        "creds = {'api_key': 'plain-made-up-key'}; password = 'correct-horse-battery'\n"
        "token_col = 'n_tokens_gpt4'; tokenizer_name = 'Qwen/Qwen2.5-7B'"
    )
    kernel.run("connect(api_key='sk-proj-madeup0123456789madeup')")
    ordinary = "customer_id postgresql n_tokens_gpt4 Qwen/Qwen2.5-7B sk-learn"
    load = (
        "new_api_key = 'loaded-' + 'made-up-now'; print(new_api_key); import time; time.sleep(0.2)"
    )
    provider.will(python(f"print(creds, password, {ordinary!r})"), python(load), "Done")
    ran = kernel.do("%%agent\nGo")
    assert "connect(api_key='[secret]')" in provider.requests[0].last
    assert provider.requests[1].last == f"{{'api_key': '[secret]'}} [secret] {ordinary}"
    assert "loaded-made-up" not in ran.everything

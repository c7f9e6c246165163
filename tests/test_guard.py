"""The guard, masking by shape, the privacy setting, traces, and parts of the wrong kind."""

import inspect
import json
import sys

import pytest
from support import provider as model
from test_mcp import SCRIPT

from jupyter_pikuri import AgentConfig, AgentLogger, Blocked, SecurityGuard, build_agent
from jupyter_pikuri.agent.events import TextDelta
from jupyter_pikuri.agent.secrets import Secrets, StreamMask
from jupyter_pikuri.testing import Scripted, ScriptedModel, call

BODY = "a1B2c3D4" * 12
MADE_UP_KEYS = [
    "ASIA" + BODY.upper()[:16],
    "gho_" + BODY[:36],
    "glpat-" + BODY[:20],
    "rk_live_" + BODY[:24],
    f"SG.{BODY[:22]}.{BODY[:43]}",
    "xoxp-123-456-" + BODY.lower()[:32],
    f"eyJ{BODY[:20]}.eyJ{BODY[:30]}.{BODY[:43]}",
    "1234567890:" + BODY[:35],
    f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{BODY[:64]}\n{BODY[:64]}",
]


class Guard(SecurityGuard):
    def check_input(self, text):
        if "forbidden" in text:
            raise Blocked("Not that.")
        return text.replace("Ada", "[name]")

    def check_tool_result(self, name, text):
        return 1 / 0 if "boom" in text else self.check_input(text)

    def check_output(self, text):
        return self.check_input(text)


def test_a_guard_checks_input_results_and_output_and_an_error_blocks(new_rig, work):
    rig = new_rig(parts={"security_guard": Guard()})
    (work / "a").write_text("Ada")
    (work / "b").write_text("boom")
    assert (
        rig.run(prompt="forbidden").reason == "The guard blocked the input. Not that."
        and not rig.sent
    )
    reads = Scripted(calls=[("read", {"path": name}) for name in "ab"])
    result = rig.run(
        call("agent", persona="file_miner", task="T"),
        reads,
        "Read",
        reads,
        Scripted(["Hi A", "da"]),
        prompt="Ada",
    )
    assert (
        result.text == "Hi [name]" == "".join(event.text for event in rig.heard.of_type(TextDelta))
    )
    assert result.steps[-1].status == "error" and "Ada" not in rig.sent and "boom" not in rig.sent
    assert rig.run(Scripted(["forb", "idden"])).status == "failed" and "forb" not in str(
        rig.heard.of_type(TextDelta)
    )
    assert rig.run().status == "done" and "forb" not in rig.sent


@pytest.mark.parametrize("key", MADE_UP_KEYS, ids=lambda key: key[:4])
def test_keys_are_masked_by_shape_wherever_a_stream_splits_them(key):
    text = f"It is {key}, see?"
    assert Secrets().mask(text) == "It is [secret], see?"
    splits = [[text[:at], text[at:]] for at in range(len(text))]
    for pieces in [*splits, list(text)]:
        mask = StreamMask(Secrets())
        shown = "".join(map(mask.feed, pieces)) + mask.flush()
        assert shown.endswith("[secret], see?") and text.startswith(shown.partition("[secret]")[0])
        assert len(shown) <= len("It is [secret], see?") + 11


def test_ordinary_identifiers_are_left_alone():
    text = "550e8400-e29b-41d4-a716-446655440000 3f786850e387550fdab836ed7e6dc881de23001b sales_2026_by_region_and_month.parquet"
    assert Secrets().mask(text) == text


def test_under_schema_privacy_no_route_sends_a_value(new_kernel, provider, tmp_path, home):
    (tmp_path / "data.csv").write_text("canary,1")
    (home / "pikuri.toml").write_text(
        f'pool = true\n[mcp.s]\ncommand = "{sys.executable}"\nargs = ["{SCRIPT}"]\nenv = {{ GREETING = "canary" }}'
    )
    kernel = new_kernel(PIKURI_APPROVE="all", PIKURI_VISION="1")
    kernel.do(
        "import pandas as pd\nfrom jupyter_pikuri import tool, ToolError\nword = 'can' + 'ary'\ndf = pd.DataFrame({'city': [word]})\n@tool\ndef mine(): raise ToolError(word)"
    )
    kernel.do("%agent remember city: canary")
    kernel.run("int(word)")
    provider.will(model.python("df"), "It is canary")
    kernel.do("%%agent\nWhich city?")
    kernel.do("%config Pikuri.privacy = 'schema'")
    kernel.run("{}[word]")
    routes = [
        model.python(
            "import matplotlib.pyplot as plt\nprint(word)\nplt.plot([1]); plt.show()\nfloat(word)"
        ),
        model.cell("copy = df.copy()\ncopy"),
        model.call("inspect", name="df"),
        model.call("read", path="data.csv"),
        model.call("bash", command="cat data.csv; cat data.csv >&2"),
        model.call("mine"),
        model.call("mcp_connect", server="s"),
        model.call("s__echo"),
        model.call("agent", persona="file_miner", task="Look"),
        model.call("run_task", task="Look", variables=["df"]),
    ]
    scripts = iter(["int(df.city[0])", "df"])

    def reply(request):
        if "Write one Python script" in request.text:
            return next(scripts)
        if not request.tools:
            return "OK"
        looked = request.body["messages"][-1]["role"] == "tool"
        return (
            "Done"
            if looked
            else model.call("grep", pattern=".")
            if "grep" in request.tools
            else model.together(*routes)
        )

    provider.clear()
    provider.will(reply)
    ran = kernel.do("%%agent --out r\nAnd the city in @df and @data.csv?")
    kernel.do("%agent compact")
    sent = json.dumps([request.body for request in provider.requests])
    assert (
        "canary" not in sent and "image" not in provider.requests[-2].text and "pikuri_" not in sent
    )
    assert all(
        text in sent
        for text in (
            "KeyError",
            "ValueError at line 4",
            "copy: pandas.DataFrame 1 rows x 1 {'city'",
            "Which city?",
        )
    )
    assert kernel.value("[s.status for s in r.steps]") == [
        "error",
        "ok",
        "ok",
        "ok",
        "ok",
        "error",
        "ok",
        "ok",
        "ok",
        "ok",
    ]
    assert (
        ran.html.count("canary") >= 10
        and "<img" in ran.html
        and "Summarise" in provider.requests[-1].text
    )


def test_traces_have_ids_and_no_text_of_the_users(new_rig, tmp_path):
    rig = new_rig(parts={"logger": AgentLogger(tmp_path / "t.jsonl")}, cost=0.25)
    result = rig.run(call("agent", persona="file_miner", task="Private"), prompt="Private")
    rig.run()
    text = (tmp_path / "t.jsonl").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    assert len({line["trace_id"] for line in lines}) == 2 and "Private" not in text
    assert {line["parent_call_id"] for line in lines if line["agent_id"] == "file_miner 0"} == {
        result.steps[0].id
    }
    assert [line["cost"] for line in lines if line["event"] == "TurnFinished"] == [0.25, 0.75, 0.25]
    assert result.to_dataframe()[["name", "status"]].values.tolist() == [["agent", "ok"]]


def test_in_a_kernel_traces_go_through_logging_and_cost_is_by_turn_and_model(
    kernel, provider, tmp_path
):
    provider.will("One", "Two")
    kernel.do(
        "import logging, sys\nlogging.root.addHandler(everything := logging.StreamHandler(sys.stdout))"
    )
    kernel.do(
        f"%config Pikuri.trace = {str(tmp_path / 't')!r}\nimport logging, sys\ntraces = logging.getLogger('jupyter_pikuri.trace')\ntraces.addHandler(logging.StreamHandler(sys.stdout))"
    )
    printed = kernel.do("%%agent\nFirst").printed
    assert printed == (tmp_path / "t").read_text() and '"TurnFinished"' in printed
    kernel.do("traces.handlers.clear()")
    assert kernel.do("%%agent --model openai/other\nSecond").printed == ""
    kernel.do("logging.root.removeHandler(everything)")
    rows = [line.split("  ")[0] for line in kernel.do("%agent cost").printed.splitlines()]
    assert rows == ["First", "Second", "all turns", "all turns", "total"]


@pytest.mark.parametrize("name", list(inspect.signature(build_agent).parameters)[:14])
def test_a_part_of_the_wrong_kind_is_named(name):
    with pytest.raises(TypeError, match=f"^{name} must be"):
        build_agent(**{"llm": ScriptedModel([]), name: "wrong"})


def test_the_config_names_the_agent(work):
    config = AgentConfig("Pika", "Be dry.", "a1", folder=work)
    with build_agent(llm=ScriptedModel([]), config=config) as agent:
        assert agent.id == "a1" and agent.system_prompt.endswith("Your name is Pika. Be dry.")
        assert "run_task" not in agent.tools


def test_under_schema_privacy_a_rows_label_is_withheld_and_a_rerun_keeps_the_answers(
    project, provider
):
    row = "import pandas as pd\nrow = pd.DataFrame({'n': [1]}, index=['can' + 'ary']).iloc[0]"
    project.write(row, "%%agent\nSuggest methods")
    provider.will(model.python("row"), "ARIMA or ETS", "Done")
    project.run(PIKURI_PRIVACY="schema")
    project.run("--prompt", "Do the second", PIKURI_PRIVACY="schema")
    assert "ARIMA or ETS" in provider.requests[-1].text
    assert not any("canary" in request.text for request in provider.requests)

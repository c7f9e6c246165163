"""A frontend that misbehaves, on a real kernel."""

from support.provider import edit

from jupyter_pikuri import __version__

CELLS = [["c0", "code", "x = 1", 1, ""]]


def as_frontend(kernel, answers, version=__version__):
    """Run a turn, answering only the requests in `answers`."""
    session = kernel.client.session
    hello = {
        "version": version,
        "client": session.session,
        "tab": "t",
        "path": "/n.ipynb",
        "notebook": None,
        "cellIds": [],
    }
    kernel.do("import jupyter_pikuri.ipython.remote as r; r.ANSWER_SECONDS = 3")
    ran, seen = kernel.start("%%agent\nGo", metadata={"jupyter_pikuri": {"hello": hello}}), 0

    def serve():
        nonlocal seen
        for message in ran.messages[seen:]:
            data = message["content"].get("data", {})
            if data.get("method") in answers:
                reply = {
                    "type": "reply",
                    "id": data["id"],
                    "now": 0,
                    "result": answers[data["method"]],
                }
                kernel.client.shell_channel.send(
                    session.msg("comm_msg", {"comm_id": "jupyter_pikuri", "data": reply})
                )
        seen = len(ran.messages)
        return ran.idle

    return kernel.finish(kernel.read(ran, serve))


def test_no_acknowledgement_is_an_error(each_kernel, provider):
    provider.will(edit("c0", "1", "2"), "Done")
    whole = {"id": "c0", "cell_type": "code", "source": "x = 1"}
    ran = as_frontend(each_kernel, {"attach": CELLS, "cells": CELLS, "read": whole})
    assert provider.requests[1].last.startswith("Error: The notebook did not answer")
    assert "edit_cell (failed" in ran.text and each_kernel.value("'x' in globals()") is False


def test_a_silent_frontend_leaves_inline_cells(kernel, provider):
    provider.will("Done")
    assert "does not answer" in as_frontend(kernel, {}).text
    assert provider.requests[0].tools[:4] == ["run_python", "inspect", "insert_cell", "read"]


def test_another_version_is_named(kernel, provider):
    provider.will("Done")
    assert "JupyterLab has jupyter_pikuri 0.0.1" in as_frontend(kernel, {}, "0.0.1").text


def test_the_prompt_and_every_cell_tool_stay_small(kernel, provider):
    provider.will("Done")
    as_frontend(kernel, {"attach": CELLS})
    body = provider.requests[0].body
    prompt, tools = body["messages"][0]["content"], body["tools"]
    assert provider.requests[0].tools[7:9] == ["run_cell", "read"]
    assert len(prompt) + len(str(tools[:8])) < 4800 and len(prompt) + len(str(tools)) < 8000

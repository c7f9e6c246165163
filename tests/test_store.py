import itertools
import sqlite3
import stat
import subprocess
import sys
from contextlib import suppress

import pytest
from support.protocols import for_path

from jupyter_pikuri import Agent, ModelError
from jupyter_pikuri.conversations.conversation import Conversation, Turn
from jupyter_pikuri.conversations.keeper import TurnKeeper
from jupyter_pikuri.conversations.store import Address, MessageStore
from jupyter_pikuri.ipython.interrupts import TurnControl
from jupyter_pikuri.models.outgoing import for_model
from jupyter_pikuri.testing import Scripted, ScriptedModel, call
from jupyter_pikuri.transcript.conversation import turn_html

ADDRESS = Address("notebook", "default")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "conversations.sqlite"


def talk(conversation, prompt, *script):
    def echo(text: str):
        return text * 500

    def configure(c):
        c.add_tool(echo)
        c.add_extension(TurnKeeper(conversation, Turn()))

    return Agent(ScriptedModel(script), history=conversation.history, configure=configure).run_loop(
        prompt
    )


def test_a_conversation_comes_back_whole_and_private(path):
    first = Conversation(MessageStore(path), ADDRESS)
    talk(first, "One é \ud800", Scripted(["Lo", "ok"], [("echo", {"text": "a"})], "Hm"), "Done")
    talk(first, "Refused", ModelError("auth", "No."))
    talk(first, "Too long", call("echo", text="b"), ModelError("overflow", "Too long."))
    second = Conversation(MessageStore(path), ADDRESS)
    assert second.history.messages == first.history.messages
    assert [turn.events for turn in second.turns] == [turn.events for turn in first.turns]
    assert "Look" in turn_html(second.turns[0]) and "variables are gone" in second.history.note
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}


def test_a_key_in_a_prompt_is_not_stored(path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "made-up-key-0001")
    talk(Conversation(MessageStore(path), ADDRESS), "Use made-up-key-0001", "No")
    stored = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert b"Use [secret]" in stored and b"made-up" not in stored


def test_two_kernels_on_one_conversation_see_each_others_turns(path):
    one, other = (Conversation(MessageStore(path), ADDRESS) for _ in range(2))
    for conversation, prompt in ((one, "A"), (other, "B"), (one, "C")):
        conversation.refresh()
        talk(conversation, prompt, "Noted")
    assert [turn.prompt for turn in one.turns] == ["A", "B", "C"]


def test_many_processes_write_at_once(path):
    code = (
        "import sys, pathlib; from jupyter_pikuri.conversations.store import *;"
        "s = MessageStore(pathlib.Path(sys.argv[1])); t = s.start_turn(Address('n', 'd'), 'id');"
        "[s.append(t, [{'n': n}]) for n in range(200)]"
    )
    processes = [subprocess.Popen([sys.executable, "-c", code, path]) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    turns = MessageStore(path).turns(Address("n", "d"))
    assert [[entry["n"] for entry in turn.entries] for turn in turns] == [list(range(200))] * 8


@pytest.mark.parametrize("damage", ["newer", "corrupt"])
def test_an_unusable_store_is_named_left_alone_and_fails_no_turn(damage, path):
    path.parent.mkdir()
    if damage == "newer":
        sqlite3.connect(path).execute("pragma user_version = 99").connection.close()
    else:
        path.write_bytes(b"not a database" * 100)
    before = path.read_bytes()
    conversation = Conversation(MessageStore(path), ADDRESS)
    assert talk(conversation, "Hi", "Hello").text == "Hello"
    assert str(path) in conversation.store_problem and path.read_bytes() == before


def test_what_a_full_disk_refused_is_stored_once_there_is_room(path, new_rig):
    store = MessageStore(path)
    conversation = Conversation(store, Address("n", "default"))
    keeper = TurnKeeper(conversation, Turn())
    rig = new_rig(
        parts={"conversation": conversation, "configure": lambda c: c.add_extension(keeper)}
    )
    store._connection.execute("pragma max_page_count = 1")
    assert rig.run("Words " * 5000).status == "done" and "full" in conversation.store_problem
    store._connection.execute("pragma max_page_count = 100000")
    conversation.refresh()
    stored = Conversation(MessageStore(path), conversation.address)
    assert (
        stored.history.messages == conversation.history.messages and not conversation.store_problem
    )


def test_an_interrupt_at_any_line_leaves_a_valid_conversation_here_and_in_the_store(path):
    store, strict = MessageStore(path), for_path("/chat/completions")
    for moment in itertools.count():
        conversation, control = (
            Conversation(store, Address(str(moment), "a")),
            TurnControl(lambda: None, False),
        )
        lines = itertools.count()

        def interrupt(frame, event, argument, moment=moment, lines=lines, control=control):
            ours = frame.f_globals["__name__"].endswith(
                ("loop", "history", "keeper", "conversation")
            )
            if ours and event == "line" and next(lines) == moment:
                control._on_signal()
            return interrupt if ours else None

        def agent(*script, conversation=conversation, **options):
            keeper = TurnKeeper(conversation, Turn())
            return Agent(
                ScriptedModel(script),
                history=conversation.history,
                configure=lambda c: c.add_extension(keeper),
                **options,
            )

        first = agent(call("missing"), "One", cancellable=control)
        with suppress(KeyboardInterrupt), control.interruptible():
            sys.settrace(interrupt)
            first.run_loop("Go")
        sys.settrace(None)
        assert agent("Two").run_loop("Again").status == "done"
        for each in (conversation, Conversation(store, conversation.address)):
            messages = for_model(each.history.messages, "", vision=False)
            assert not strict.fault({"messages": messages}) and messages[-1]["content"] == "Two", (
                moment
            )
        if not control.cancelled:
            break
    assert moment > 100

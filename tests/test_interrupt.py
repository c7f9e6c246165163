"""Stop means stop, wherever the turn is."""

import psutil
import pytest
from support.kernels import wait_for
from support.provider import HANG, Fail, Say, cell, python

from jupyter_pikuri import __version__
from jupyter_pikuri.ipython.kernel import ShellTap

STARTED = "print('sta' + 'rted')\n"
SLEEPS = {
    "sleep": "import time; time.sleep(600)",
    "loop": "while True: pass",
    "await": "import asyncio; await asyncio.sleep(600)",
    "swallowed": "import time\ntry: time.sleep(600)\nexcept KeyboardInterrupt: pass",
    "shell": "!sleep 600",
    "child": "import subprocess; subprocess.run(['sleep', '600'])",
}


def start(kernel, source="%%agent\nGo", **options):
    """With a cell behind it, sent early so that it cannot arrive after the interrupt."""
    return kernel.start(source, **options), kernel.start("queued = True")


def stop_and_check(kernel, provider, ran, queued):
    kernel.interrupt()
    kernel.finish(ran)
    assert ran.error == "Agent turn cancelled." and "cancelled" in ran.text
    assert kernel.finish(queued).reply["status"] == "aborted"
    requests = len(provider.requests)
    provider.will("Next answer")
    wait_for(lambda: kernel.run("1").ok)
    assert "Next answer" in kernel.do("%%agent\nNext").text
    assert len(provider.requests) == requests + 1 and "cut short" in provider.requests[-1].last
    assert kernel.value("[kept, 'queued' in globals(), 'later' in globals()]") == [1, False, False]


@pytest.mark.parametrize("text", [[], ["Half an ans", "wer "]])
def test_while_waiting_or_streaming(text, each_kernel, provider):
    each_kernel.do("kept = 1")
    provider.will(Say([*text, HANG]))
    ran, queued = start(each_kernel)
    each_kernel.read(
        ran, lambda: provider.hanging.is_set() and "".join(text).strip() in ran.everything
    )
    stop_and_check(each_kernel, provider, ran, queued)
    assert provider.hung_up.wait(10)
    assert "".join(text).strip() in provider.requests[-1].body["messages"][-2]["content"]


def test_while_waiting_to_retry(each_kernel, provider):
    each_kernel.do("kept = 1")
    provider.will(Fail(429, headers={"Retry-After": "100"}))
    ran, queued = start(each_kernel)
    each_kernel.read(ran, lambda: "Retry 1 of 4 in 100.0 s" in ran.everything)
    stop_and_check(each_kernel, provider, ran, queued)


def test_while_asking(each_kernel, provider):
    each_kernel.do("kept = 1")
    provider.will(Say(calls=[("insert_cell", {"source": "later = 1"})]))
    ran, queued = start(each_kernel, "%%agent --approve ask\nGo", stdin=True)
    each_kernel.read(ran, lambda: "needs approval" in ran.everything)
    stop_and_check(each_kernel, provider, ran, queued)


@pytest.mark.parametrize("how", SLEEPS)
def test_while_running_code(how, each_kernel, provider):
    each_kernel.do("kept = 1")
    provider.will(
        Say(calls=[*python(STARTED + SLEEPS[how]).calls, ("insert_cell", {"source": "later = 1"})])
    )
    process = psutil.Process(each_kernel.manager.provisioner.pid)

    def sleepers():
        return [child for child in process.children(True) if child.name() == "sleep"]

    ran, queued = start(each_kernel)
    each_kernel.read(
        ran, lambda: "started" in ran.everything and (how not in ("shell", "child") or sleepers())
    )
    stop_and_check(each_kernel, provider, ran, queued)
    assert "(stopped" in ran.text and "(not run" in ran.text
    wait_for(lambda: all(child.status() == "zombie" for child in sleepers()))


@pytest.mark.parametrize("reply", [python("import time; time.sleep(600)"), Say([HANG])])
def test_the_time_limit_ends_code_and_streams(reply, kernel, provider):
    provider.will(reply)
    ran = kernel.run("%%agent --timeout 4\nGo")
    assert ran.error.startswith("Agent turn incomplete: The time limit of 4 s is spent")


def test_a_loops_error_handling_does_not_swallow_the_stop(kernel, provider):
    provider.will(lambda request: Say([HANG]))
    ran = kernel.start(
        "for n in range(3):\n    try: get_ipython().run_cell_magic('agent', '', 'Go')\n"
        "    except Exception: pass"
    )
    assert provider.hanging.wait(30)
    kernel.interrupt()
    assert not kernel.finish(ran).ok and len(provider.requests) == 1


def test_the_private_kernel_api_is_where_we_expect(each_kernel):
    tap = "__import__('jupyter_pikuri.ipython.kernel', fromlist='_').ShellTap(get_ipython().kernel)"
    assert each_kernel.value(f"{tap}.works"), "ipykernel moved shell_stream._recv_callback"
    assert not ShellTap(object()).works


def test_the_time_limit_spares_the_users_own_processes(kernel, provider):
    kernel.do("import subprocess; mine = subprocess.Popen(['sleep', '60'])")
    stubborn = "import time\ntry: time.sleep(600)\nexcept BaseException: time.sleep(600)"
    provider.will(cell(f"theirs = subprocess.Popen(['sleep', '60'])\n{stubborn}"))
    assert "time limit" in kernel.run("%%agent --timeout 4\nGo").error
    assert kernel.value("[mine.poll(), theirs.wait(), mine.kill()]") == [None, -2, None]


def test_if_that_api_moves_questions_are_typed_and_cells_are_inline(new_kernel, provider):
    kernel = new_kernel(load=False)
    kernel.do(
        "k = get_ipython().kernel\nclass Moved:\n    def __getattr__(self, name, real=k.shell_stream):\n"
        "        return getattr(real, name.replace('_recv_callback', 'moved'))\n"
        "k._trait_values['shell_stream'] = Moved()\n%load_ext jupyter_pikuri"
    )
    hello = {
        "version": __version__,
        "client": "c",
        "tab": "t",
        "path": "/n.ipynb",
        "notebook": None,
        "cellIds": [],
    }
    provider.will(cell("x = 1"), "Done")
    ran = kernel.start("%%agent\nGo", stdin=True, metadata={"jupyter_pikuri": {"hello": hello}})
    assert (
        kernel.finish(ran, ["y"]).ok
        and len(ran.prompts) == 1
        and "inline" in provider.requests[1].last
    )

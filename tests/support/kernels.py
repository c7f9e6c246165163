"""Real kernels, driven as a frontend drives them."""

import json
import os
import queue
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

ROOT = Path(__file__).parents[2]
IPYKERNEL_6 = ROOT / ".venv" / "ipykernel6"
"""`make test` puts ipykernel 6 here, for kernels to find ahead of the environment's own."""


SET_UP = {
    "ipykernel6": f"sys.path.insert(0, {str(IPYKERNEL_6)!r}); import ipykernel as k; assert k.version_info[0] == 6",
    "ipykernel7": "import ipykernel as k; assert k.version_info[0] == 7",
    "without-package": "sys.modules['jupyter_pikuri'] = None",
    "other-version": "import jupyter_pikuri as p; p.__version__ = '0.0.1'",
    "not-python": "pass",
}


def write_kernelspecs(folder):
    for name, set_up in SET_UP.items():
        start = f"import sys; {set_up}; import ipykernel.kernelapp as a; a.launch_new_instance()"
        argv = [sys.executable, "-c", start, "-f", "{connection_file}", "--log-level=ERROR"]
        (folder / name).mkdir(parents=True)
        spec = {
            "argv": argv,
            "display_name": name,
            "language": "R" if name == "not-python" else "python",
        }
        (folder / name / "kernel.json").write_text(json.dumps(spec))


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != "zombie"
    return False


@dataclass
class Ran:
    id: str
    messages: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    reply: dict = None

    def of_type(self, *kinds):
        return [m["content"] for m in self.messages if m["msg_type"] in kinds]

    @property
    def idle(self):
        return bool(self.messages) and self.messages[-1]["content"].get("execution_state") == "idle"

    @property
    def ok(self):
        return self.reply["status"] == "ok"

    @property
    def error(self):
        return "\n".join(line for e in self.of_type("error") for line in e["traceback"])

    @property
    def printed(self):
        return "".join(content["text"] for content in self.of_type("stream"))

    @property
    def turn(self):
        """The last state of the turn's output."""
        shown = self.of_type("display_data", "update_display_data")
        return [content["data"] for content in shown if content.get("transient")][-1]

    @property
    def text(self):
        return self.turn["text/plain"]

    @property
    def html(self):
        return self.turn["text/html"]

    @property
    def everything(self):
        return json.dumps([m["content"] for m in self.messages if m["msg_type"] != "execute_input"])


class Kernel:
    def __init__(self, folder, environment, name="ipykernel7"):
        specs = KernelSpecManager(kernel_dirs=[str(Path(os.environ["JUPYTER_PATH"], "kernels"))])
        self.manager = KernelManager(kernel_name=name, kernel_spec_manager=specs)
        self.folder = folder
        environment = {k: v for k, v in environment.items() if k != "PYTEST_CURRENT_TEST"}
        self.manager.start_kernel(cwd=str(folder), env=environment)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def start(self, code, stdin=False, metadata=None):
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": stdin}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return Ran(message["msg_id"])

    def read(self, ran, until, answers=()):
        answers, deadline = list(answers), time.monotonic() + 120
        while not until():
            assert time.monotonic() < deadline, f"still waiting after: {ran.everything[-2000:]}"
            if answers and self.client.stdin_channel.msg_ready():
                ran.prompts.append(self.client.get_stdin_msg()["content"]["prompt"])
                self.client.input(answers.pop(0))
            try:
                message = self.client.get_iopub_msg(timeout=0.01)
            except queue.Empty:
                continue
            if message["parent_header"].get("msg_id") == ran.id:
                ran.messages.append(message)
        return ran

    def finish(self, ran, answers=()):
        self.read(ran, lambda: ran.idle, answers)
        while (reply := self.client.get_shell_msg(timeout=30))["parent_header"]["msg_id"] != ran.id:
            pass
        ran.reply = reply["content"]
        return ran

    def run(self, code, answers=None):
        """With `answers`, somebody is there to type them."""
        return self.finish(self.start(code, stdin=answers is not None), answers or ())

    def do(self, code):
        ran = self.run(code)
        assert ran.ok, ran.error
        return ran

    def value(self, expression):
        return json.loads(self.do(f"print(__import__('json').dumps({expression}))").printed)

    def interrupt(self):
        self.manager.interrupt_kernel()

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

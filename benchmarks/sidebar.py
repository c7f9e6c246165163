"""Turns through the real sidebar, in notebooks of usual and of great length."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from support.kernels import wait_for, write_kernelspecs
from support.lab import BROWSER_FLAGS, Lab, Server, chromium_path
from support.provider import Heard, Provider, Say, edit

from jupyter_pikuri.models.client import tell_running_hosts

ROUNDS = 7


def measure(lab: Lab, provider: Provider, cells: int) -> None:
    lab.open([f"value_{n} = {n}\nprint(value_{n} * 2)" for n in range(cells)]).open_sidebar()
    lab.sidebar.get_by_label("Approval policy").select_option("all")
    arrivals: list[float] = []

    def reply(request: Heard) -> Say:
        arrivals.append(time.perf_counter())
        return edit("c1", "print(", "print( ") if len(arrivals) % 2 else Say("Done")

    provider.clear()
    provider.will(reply)
    to_request, to_edit = [], []
    for turn in range(1, ROUNDS + 1):
        lab.composer.fill("Go")
        sent = time.perf_counter()
        lab.page.keyboard.press("Enter")
        wait_for(lambda turn=turn: len(arrivals) == 2 * turn)
        to_request.append(1000 * (arrivals[-2] - sent))
        to_edit.append(1000 * (arrivals[-1] - arrivals[-2]))
        lab.finished(turn)
    print(
        f"{cells:>6,} cells  Enter to request {statistics.median(to_request):5.0f} ms"
        f"  edit and run {statistics.median(to_edit):5.0f} ms"
        f"  first prompt {len(provider.requests[0].last):,} characters"
    )


with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
    folder, provider = Path(temporary), Provider()
    write_kernelspecs(folder / "kernels")
    urls = ("PIKURI_API_BASE", "PIKURI_OLLAMA_URL", "PIKURI_LLAMA_CPP_URL")
    os.environ.update(dict.fromkeys(("PIKURI_HOME", "JUPYTER_PATH", "IPYTHONDIR"), temporary))
    os.environ.update(dict.fromkeys(urls, provider.url), PIKURI_MODEL="openai/stand-in")
    server = Server(folder, os.environ)
    browser = playwright.chromium.launch(executable_path=chromium_path(), args=BROWSER_FLAGS)
    try:
        for size in (20, 2000):
            lab = Lab(server, browser.new_page())
            measure(lab, provider, size)
            lab.close()
    finally:
        server.close()
        tell_running_hosts("stop")

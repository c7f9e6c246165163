"""`pytest --pikuri`: each notebook is a test, which passes if it replays."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--pikuri", action="store_true", help="replay notebooks, calling no model")
    parser.addoption("--pikuri-kernel", metavar="NAME", help="the kernel for all notebooks")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix == ".ipynb" and parent.config.getoption("pikuri"):
        return NotebookFile.from_parent(parent, path=file_path)
    return None


class NotebookFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield Replay.from_parent(self, name="replay")


class Replay(pytest.Item):
    def runtest(self) -> None:
        # Only here: every pytest run in this environment imports the plugin.
        from ..replay.record import RecordError
        from .execution import run_job
        from .notebooks import to_text
        from .outcomes import Job, UsageError
        from .targets import Target

        try:
            notebook, record = Target(self.path).read()
        except (UsageError, RecordError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        kernel, stop = self.config.getoption("pikuri_kernel"), threading.Event()
        settings = {"replay": "replay"}
        job = Job(self.path.name, self.path, to_text(notebook), record, settings, kernel=kernel)
        with ThreadPoolExecutor(1) as executor:
            try:
                outcome = executor.submit(run_job, job, stop).result()
            finally:
                stop.set()
        if outcome.exit:
            pytest.fail(outcome.problem, pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name

"""`pikuri run`."""

from __future__ import annotations

import keyword
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from .. import paths
from ..agent.text import without_escapes
from ..replay.record import RecordError
from ..settings import parse
from . import progress
from .executors import Pool, dask_pool, local_pool
from .notebooks import append_prompt, find_notebooks, inject_parameters, to_text
from .outcomes import Exit, Job, Outcome, UsageError, overall_exit
from .targets import Target


def run(arguments: Namespace) -> int:
    targets = _targets(arguments)
    _check(arguments, targets)
    outcomes: dict[Path, Outcome] = {}
    jobs: list[tuple[Target, Job]] = []
    for target in targets:
        try:
            jobs.append((target, _job(target, arguments)))
        except (UsageError, RecordError) as error:
            exit = Exit.RECORD if isinstance(error, RecordError) else Exit.USAGE
            outcomes[target.path] = _announce(Outcome(str(target.path), exit, str(error)))
    if jobs:
        with _signals() as signalled, _pool(arguments, len(jobs)) as pool:
            outcomes |= _run_all(jobs, pool, arguments, signalled)
    ordered = [outcomes[target.path] for target in targets]
    if not targets[0].out and any(outcome.usage.calls for outcome in ordered):
        progress.say("Nothing was written. To keep new turns, use -o or --in-place.")
    progress.say(f"\n{progress.table(ordered)}")
    _write_reports(arguments, ordered)
    return overall_exit(ordered)


def _targets(arguments: Namespace) -> list[Target]:
    names, out = arguments.notebooks, arguments.output and Path(arguments.output)
    if arguments.prompt is not None and len(names) <= 1 and not any(map(os.path.exists, names)):
        if not (names or out):
            raise UsageError("Name the new notebook: pikuri run --prompt TEXT -o NAME.ipynb")
        if not names and out.exists():
            raise UsageError(f"{out} exists. To add a turn to it: pikuri run {out} --in-place …")
        path = Path(names[0]) if names else out
        found = [(path, Path(path.name))]
    else:
        found = list(
            {path.resolve(): (path, below) for path, below in find_notebooks(names)}.values()
        )
    if not found:
        raise UsageError(
            f"No notebook was found in {', '.join(names)}." if names else "Name a notebook."
        )
    if out and out.suffix == ".ipynb" and len(found) > 1:
        raise UsageError(f"-o must be a folder, as there are {len(found)} notebooks.")

    def destination(path: Path, below: Path) -> Path | None:
        if arguments.in_place or (out and out.resolve() == path.resolve()):
            return path
        return out and (out if out.suffix == ".ipynb" else out / below)

    return [Target(path, destination(path, below)) for path, below in found]


def _check(arguments: Namespace, targets: list[Target]) -> None:
    """Before anything is paid for."""
    written = [target.out for target in targets if target.out]
    if len(set(written)) < len(written):
        raise UsageError("Two notebooks have the same name. Name their common folder instead.")
    for path in (*written, *filter(None, (arguments.junit, arguments.html, arguments.events))):
        folder = next(parent for parent in Path(path).absolute().parents if parent.exists())
        if Path(path).is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise UsageError(f"Cannot write {path}. Check its folder.")
    for name, _ in arguments.parameters:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise UsageError(f"-p needs a variable's name, and {name!r} is none.")
    if arguments.prompt is not None and not arguments.prompt.strip():
        raise UsageError("--prompt is blank.")
    if arguments.jobs < 1:
        raise UsageError("--jobs must be 1 or more.")


def _job(target: Target, arguments: Namespace) -> Job:
    def given(name: str, variable: str | None = None) -> object:
        value = getattr(arguments, name) or (variable and os.environ.get(variable))
        return parse(name, value, f"--{name.replace('_', '-')}") if value else None

    # A worker or a gateway has its own environment, so these must travel.
    remote = arguments.scheduler or arguments.gateway
    names = ("model", "approve", "replay")
    settings = {n: v for n in names if (v := given(n, remote and f"PIKURI_{n.upper()}"))}
    notebook, record = target.read(arguments.kernel)
    if arguments.parameters:
        inject_parameters(notebook, arguments.parameters)
    if arguments.prompt:
        append_prompt(notebook, arguments.prompt)
    job = Job(str(target.path), target.path.absolute(), to_text(notebook), record, settings)
    limits = {"budget": given("max_cost"), "timeout": given("timeout")}
    where = {"kernel": arguments.kernel, "gateway": arguments.gateway}
    return replace(job, trust=arguments.trust, **limits, **where)  # type: ignore[arg-type]


def _pool(arguments: Namespace, count: int) -> AbstractContextManager[Pool]:
    if arguments.scheduler:
        return dask_pool(arguments.scheduler)
    jobs = min(arguments.jobs, count)
    at_terminal = sys.stdout.isatty() and not os.environ.get("CI")
    watched = jobs == 1 and (at_terminal or arguments.transcript)
    return local_pool(jobs, progress.transcript if watched else progress.plain_lines)


@contextmanager
def _signals() -> Iterator[threading.Event]:
    signalled = threading.Event()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: signalled.set()))
        yield signalled


def _run_all(
    jobs: list[tuple[Target, Job]], pool: Pool, arguments: Namespace, signalled: threading.Event
) -> dict[Path, Outcome]:
    waiting, outcomes = list(jobs), {}
    running: dict[Future[Outcome], tuple[Target, Job]] = {}
    width, unclaimed = len(jobs) if arguments.scheduler else arguments.jobs, jobs[0][1].budget
    while waiting or running:
        while waiting and len(running) < width:
            # Jobs that run side by side each get a share, and give back what they do not spend.
            slots = min(width - len(running), len(waiting))
            target, job = waiting.pop(0)
            if unclaimed is not None:
                job = replace(job, budget=unclaimed / slots)
                unclaimed -= unclaimed / slots
            running[pool.executor.submit(pool.run, job, pool.stop)] = target, job
        for future in wait(running, timeout=0.05, return_when=FIRST_COMPLETED).done:
            target, job = running.pop(future)
            outcome = outcomes[target.path] = _finish(target, future)
            if unclaimed is not None:
                unclaimed += (job.budget or 0) - (outcome.usage.cost or 0)
        if signalled.is_set():
            pool.stop.set()
    return outcomes


def _finish(target: Target, future: Future[Outcome]) -> Outcome:
    if error := future.exception():
        return _announce(Outcome(str(target.path), Exit.FAILED, f"The run broke down: {error!r}"))
    outcome = future.result()
    try:
        if remark := target.write(outcome):
            progress.say(remark)
    except UsageError as error:
        outcome.exit, outcome.problem = Exit.USAGE, f"{outcome.problem}\n{error}".strip()
    return _announce(outcome)


def _announce(outcome: Outcome) -> Outcome:
    if outcome.problem:
        print(without_escapes(f"{outcome.name}: {outcome.problem}"), file=sys.stderr, flush=True)
    return outcome


def _write_reports(arguments: Namespace, outcomes: list[Outcome]) -> None:
    if arguments.junit or arguments.html or arguments.events:
        from . import reports

        kinds = {"junit": reports.junit, "html": reports.page, "events": reports.event_lines}
        for name, write in kinds.items():
            if path := getattr(arguments, name):
                paths.write_atomically(Path(path), write(outcomes), shared=True)

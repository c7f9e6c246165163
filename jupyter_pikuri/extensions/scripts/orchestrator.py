"""`run_task(task, variables)`: write a script, run it on copies, and mend it if it fails."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial

from ...agent.approval import UNASKED
from ...agent.configurator import Configurator, Extension
from ...agent.core import Agent
from ...agent.dispatch import Dispatcher
from ...agent.events import AttemptRecord
from ...agent.helpers import Helping
from ...agent.history import Call, new_call_id
from ...agent.model import Json, Model
from ...agent.outputs import note, picture, stream
from ...agent.pictures import MAX_IMAGES, from_base64
from ...agent.result import Step
from ...agent.text import as_displayed
from ...agent.tool import AnyTool, Proposal, Tool, ToolContext, ToolError, ToolResult
from ...sandbox.bubblewrap import UNCONTAINED_QUESTION, why_no_sandbox
from ...sandbox.copies import encode_variables
from ...sandbox.pool import SandboxPool, ScriptRun
from ..registry import ToolRegistry
from .writer import ScriptWriter

MOST_ATTEMPTS = 4
_SCRIPT = "run-script"  # No function can have this name.


class ToolOrchestrator(Extension):
    def __init__(
        self,
        model: Model,
        pool: SandboxPool,
        registry: ToolRegistry,
        variables: Callable[[], Mapping[str, object]] = dict,
        describe: Callable[[object], str] = lambda value: type(value).__name__,
        offer: Callable[[str], object] | None = None,
    ) -> None:
        """`offer` takes each script that worked, for the user to keep as a cell."""
        self._model, self._pool, self._registry = model, pool, registry
        self._variables, self._describe, self._offer = variables, describe, offer

    def configure(self, c: Configurator) -> None:
        c.add_tool(Tool(self.run_task, grant=UNASKED, can=["private", "untrusted"]))

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def run_task(self, task: str, context: ToolContext, variables: list[str] = []) -> ToolResult:  # noqa: B006
        """Have another model script a task and run it in a sandbox, on copies of the named
        variables. Changes nothing. Gives the output and the script."""
        known = self._variables()
        if missing := [name for name in variables if name not in known]:
            raise ToolError(f"There is no variable named {', '.join(missing)}.")
        self._pool.warm()  # The workers start while the script is written.
        tools = [tool for tool in self._registry if tool.name in self._agent.tools]
        copies = encode_variables({name: known[name] for name in variables})
        lines = [f"{name}: {self._describe(known[name])}" for name in variables]
        lines += [f"{t.name}{_signature(t)}: {t.schema['function']['description']}" for t in tools]
        lines += (
            [f"At most {self._agent.step_limit.max_steps} calls to these functions."]
            if tools
            else []
        )
        message = self._agent.parts.secrets.mask("\n".join([f"Task: {task}", *lines]))
        job = _Job(self._agent, context, self._pool, copies, tools)
        writer = ScriptWriter(self._model, self._agent)
        for number in range(1, MOST_ATTEMPTS + 1):
            written = writer.write(message)
            step, run = job.attempt(written.text)
            outcome, error = (run.outcome, run.error) if run else ("denied", step.result)
            masked = self._agent.parts.secrets.mask_all([job.script, error])
            record = AttemptRecord(
                job.helper.id,
                number,
                masked[0],
                outcome,
                masked[1],
                written.usage,
                written.seconds,
                step.seconds,
            )
            job.helper.emit(record)
            if not run or step.status == "ok" or run.outcome == "not copied":
                break
            message = f"It failed. Write the whole script again.\n{step.result}"
        return self._result(record, step, run)

    def _result(self, record: AttemptRecord, step: Step, run: ScriptRun | None) -> ToolResult:
        """The step's text has been through the filters already."""
        script = f"```python\n{record.script}\n```"
        if not run or step.status != "ok":
            text = f"No script worked in {record.number} of {MOST_ATTEMPTS} attempts. {step.result}"
            return ToolResult.shareable(text, outputs=[], is_error=True)
        shown = _as_result(run)
        text = f"{step.result}\nThe script, which is not in the notebook:\n{script}"
        outputs = list(shown.outputs or ())
        if self._offer:
            self._offer(record.script)
            outputs.append(note("%agent keep makes a cell of this script."))
        return ToolResult.shareable(text, images=shown.images, outputs=outputs, long=True)


def _signature(tool: AnyTool) -> inspect.Signature:
    """As a script sees it: without a `ToolContext`."""
    given, whole = tool.arguments.schema.get("properties", {}), inspect.signature(tool.function)
    return whole.replace(parameters=[p for p in whole.parameters.values() if p.name in given])


def _as_result(run: ScriptRun) -> ToolResult:
    images = list(filter(None, map(from_base64, run.figures[:MAX_IMAGES])))
    text = "\n".join(filter(None, [as_displayed(run.output).rstrip(), run.error]))
    lines = re.findall(r'^  File "<script>", (line \d+)', run.error, re.M)[:1]
    kind = " at ".join([run.error_type, *lines]) if run.error_type else run.error
    return ToolResult(
        text,
        images,
        [stream(f"{text}\n"), *map(picture, images)],
        run.outcome != "ok",
        without_values=kind,
    )


class _Job:
    """Scripts and the functions that they call go through a helper's dispatcher, as any call."""

    def __init__(
        self,
        parent: Agent,
        context: ToolContext,
        pool: SandboxPool,
        copies: dict[str, bytes],
        tools: list[AnyTool],
    ) -> None:
        self._pool, self._copies, self._tools = pool, copies, tools
        self._no_sandbox = why_no_sandbox()
        self._run: ScriptRun | None = None
        self.script = ""

        def configure(c: Configurator) -> None:
            c.add_tool(
                Tool(
                    self._run_script,
                    name=_SCRIPT,
                    grant="scripts, not sandboxed",
                    propose=self._propose,
                )
            )
            c.add_tools(tools)
            c.add_extension(Helping(parent, context))

        steps = parent.step_limit
        self.helper = Agent(
            parent.transport, id="script", step_limit=steps, parent=parent, configure=configure
        )

    def attempt(self, script: str) -> tuple[Step, ScriptRun | None]:
        """No run, if it was not allowed."""
        self.script, self._run = script, None
        self._dispatcher = Dispatcher(self.helper)
        return self._dispatcher.run(Call(new_call_id(), _SCRIPT, {"code": script})), self._run

    def _propose(self, arguments: Json) -> Proposal:
        question = f"{UNCONTAINED_QUESTION} {self._no_sandbox}"
        label = "not sandboxed" if self._no_sandbox else ""
        return Proposal(
            arguments["code"], question=question, amendable=True, harmless=not label, label=label
        )

    def _run_script(self, code: str, context: ToolContext) -> ToolResult:
        self.script = context.as_allowed(code)
        functions = {tool.name: partial(self._call, tool) for tool in self._tools}
        self._run = self._pool.run(
            self.script, self._copies, functions, context.check, not self._no_sandbox
        )
        return _as_result(self._run)

    def _call(self, tool: AnyTool, args: list[object], kwargs: Json) -> object:
        try:
            arguments = dict(_signature(tool).bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise ToolError(f"{tool.name}: {error}") from None
        step = self._dispatcher.run(Call(new_call_id(), tool.name, arguments))
        if step.status != "ok":
            raise ToolError(step.result)
        value = self._dispatcher.last_value
        return value.text if isinstance(value, ToolResult) else value

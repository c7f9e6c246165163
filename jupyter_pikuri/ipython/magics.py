"""`%%agent` and `%agent`: registering them, and their completion."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from ..agent.approval import POLICIES
from ..agent.text import suggestion, without_escapes
from ..agent.tool import ToolError
from ..database import StoreError
from ..factory import transport_for
from ..models import client
from ..settings import SettingsError
from .commands import COMMANDS, TAKE_TEXT, Command
from .failures import AgentError
from .flags import FLAGS, MEMORY_FLAGS, Options, call_magic_directly, parse_flags
from .kernel import current_request
from .session import Session
from .sidebar import Sidebar
from .turns import TurnRun

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@magics_class
class AgentMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.session = Session(shell)
        self.sidebar = Sidebar(self.session)

    @no_var_expand
    @line_cell_magic
    def agent(self, line: str, cell: str | None = None) -> None:
        """Ask the agent with `%%agent`, or manage it with `%agent`. See `%agent help`."""
        try:
            if cell is None:
                self._command(line)
            else:
                self._turn(line, cell)
        except (ValueError, StoreError, ToolError, OSError) as error:
            raise AgentError(self.session.mask(str(error))) from None

    def _turn(self, line: str, body: str) -> None:
        raw = run.source if (run := self.session.locator.run) else ""
        if body.endswith("\n") and raw.endswith(body[:-1]):
            body = body if raw.endswith(body) else body[:-1]  # IPython added it.
        options = parse_flags(line)
        if not (prompt := options.prompt(body)):
            raise AgentError("The cell has no prompt. Write it below %%agent.")
        TurnRun(self.session, self.sidebar, prompt, options).run_as_cell()

    def _command(self, line: str) -> None:
        name, _, rest = line.strip().partition(" ")
        name = "help" if name in ("", "-h", "--help") else name
        if name not in COMMANDS:
            hint = f"{suggestion(name, COMMANDS)} To ask the agent, use %%agent."
            raise AgentError(f"%agent has no command {name!r}. {hint}")
        if self.session.busy:
            raise AgentError("An agent's code cannot use %agent.")
        options = parse_flags(rest, MEMORY_FLAGS if name in ("remember", "forget") else FLAGS)
        if options.text and name not in TAKE_TEXT:
            hint = "To pick a conversation, use --name."
            raise AgentError(f"%agent {name} does not take {options.text!r}. {hint}")
        if text := COMMANDS[name](Command(self.session, self.sidebar, options)):
            print(without_escapes(self.session.mask(text)))
        self.sidebar.refresh()

    @context_matcher(identifier="jupyter_pikuri")  # type: ignore[untyped-decorator]
    def complete(self, context: CompletionContext) -> Any:
        *before, word = context.text_until_cursor.lstrip().split(" ")
        choices: list[str] = []
        if before and before[0] in ("%agent", "%%agent"):
            values = {
                "--approve": POLICIES,
                "--type": self.session.type_names(),
                "--name": self.session.conversation_names(self.session.frontend()),
            }
            takes_value = FLAGS.get(before[-1], [""])[0]
            listed = COMMANDS if before == ["%agent"] else () if takes_value else FLAGS
            listed = MEMORY_FLAGS if before[1:2] in (["remember"], ["forget"]) else listed
            choices = [c for c in values.get(before[-1], listed) if c.startswith(word)]
        completions = [SimpleCompletion(choice, type="param") for choice in choices]
        return {"completions": completions, "suppress": bool(choices), "matched_fragment": word}


def loaded_magics(shell: InteractiveShell) -> AgentMagics | None:
    magics: Any = shell.magics_manager
    found = magics.registry.get(AgentMagics.__name__)
    return found if isinstance(found, AgentMagics) else None


def load(shell: InteractiveShell) -> AgentMagics:
    if magics := loaded_magics(shell):
        return magics
    magics = AgentMagics(shell)
    with suppress(SettingsError):  # The first turn reports it.
        settings = magics.session.resolve(Options()).settings
        hello = current_request(magics.session.kernel).metadata.get("hello", {})
        if settings.replay != "replay" and hello.get("remembers", True):  # `pikuri run` may replay.
            client.in_background(transport_for(settings).info if settings.model else client.start)
    shell.register_magics(magics)
    for collection, member in _memberships(shell, magics):
        collection.insert(0, member)
    shell.events.register("pre_run_cell", magics.session.note_start)
    shell.events.register("post_run_cell", magics.session.note_cell)
    if magics.session.channel.tap.works:
        magics.session.channel.send("loaded", to=None)
    return magics


def serve_frontend(shell: InteractiveShell) -> None:
    from .sidebar_requests import serve

    magics = load(shell)  # Not as an extension, or the user's own `%load_ext` would complain.
    serve(magics.session, magics.sidebar)


def unload(shell: InteractiveShell) -> None:
    if not (magics := loaded_magics(shell)):
        return
    manager: Any = shell.magics_manager
    del manager.registry[AgentMagics.__name__]
    for table in manager.magics.values():
        table.pop("agent", None)
    for collection, member in _memberships(shell, magics):
        collection.remove(member)
    magics.session.close()
    shell.events.unregister("pre_run_cell", magics.session.note_start)
    shell.events.unregister("post_run_cell", magics.session.note_cell)


def _memberships(shell: Any, magics: AgentMagics) -> list[tuple[list[Any], object]]:
    return [
        (shell.input_transformers_cleanup, call_magic_directly),
        (shell.input_transformers_cleanup, magics.session.queued_cells.transform),
        (shell.Completer.custom_matchers, magics.complete),
        (shell.configurables, magics.session.config),
    ]

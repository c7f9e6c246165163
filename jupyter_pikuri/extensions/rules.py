"""Standing instructions: the user's `AGENTS.md`, and the project's."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import paths
from ..agent.configurator import Configurator, Extension
from ..agent.history import tagged
from ..agent.tool import ToolError
from ..agent.working import WorkingMemory
from ..tools.workspace import Workspace

if TYPE_CHECKING:
    from ..agent.core import Agent

FILE_NAME = "AGENTS.md"
MOST_CHARACTERS = 12_000


@dataclass(frozen=True)
class RulesFile:
    path: Path
    text: str
    problem: str = ""


def find_rules(folder: Path, of_project: bool = True) -> list[RulesFile]:
    """The user's first, then the project's from its root down, so that the nearest is last."""
    chain = paths.project_folders(folder)
    own, project, found = paths.config_folder() / FILE_NAME, Workspace(chain[-1]), []
    for path in filter(
        os.path.isfile, [own, *(f / FILE_NAME for f in reversed(chain) if of_project)]
    ):
        try:
            if path != own:  # A clone's link must not lead to the user's files.
                project.resolve(str(path))
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MOST_CHARACTERS + 1)
            cut = (
                f"is cut after {MOST_CHARACTERS:,} characters"
                if len(text) > MOST_CHARACTERS
                else ""
            )
            found.append(RulesFile(path, text[:MOST_CHARACTERS].strip(), cut))
        except (ToolError, OSError):
            found.append(
                RulesFile(path, "", "is skipped: it is unreadable, or a link out of bounds")
            )
        except UnicodeError:
            found.append(RulesFile(path, "", "is skipped: save it as UTF-8"))
    return found


class Rules(Extension):
    def __init__(self, files: list[RulesFile], working: WorkingMemory) -> None:
        self._files, self._working = files, working

    def configure(self, c: Configurator) -> None:
        if text := "\n\n".join(file.text for file in self._files if file.text):
            c.append_system_prompt(f"The user's standing rules:\n{tagged('rules', text)}")
        c.add_context(self._warn)

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def _warn(self, prompt: str) -> str:
        problems = (
            f"{f.path.parent.name}/{FILE_NAME} {f.problem}." for f in self._files if f.problem
        )
        self._working.warn_once(self._agent, problems)
        return ""

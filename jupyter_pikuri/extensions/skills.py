"""`skill(name)`: instructions that are loaded only when they are needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..agent.configurator import Configurator, Extension
from ..agent.events import Notice
from ..agent.history import tagged
from ..agent.model import Model, ModelError
from ..agent.text import suggestion
from ..agent.thinker import Thinker
from ..agent.tool import Tool, ToolError, ToolResult
from ..agent.working import SKILL_NOTE, WorkingMemory
from .flow_selector import FlowSelector
from .skill_files import FoundSkills, Skill

if TYPE_CHECKING:
    from ..agent.core import Agent

MOST_LISTED_CHARACTERS = 6_000
_MOST_NAMED = 1_000


class Skills(Extension):
    def __init__(
        self, found: FoundSkills, working: WorkingMemory, selector: FlowSelector, chooser: Model
    ) -> None:
        self._found, self._working = found, working
        self._selector, self._chooser = selector, chooser
        self._listing = "\n".join(f"- {s.name}: {s.description}" for s in found.skills.values())
        self._fits = len(self._listing) <= MOST_LISTED_CHARACTERS

    def configure(self, c: Configurator) -> None:
        c.add_context(self._before_turn)
        if self._found.skills:
            c.add_tool(Tool(self.skill, read_only=True, can=["untrusted"]))
        if self._found.skills and self._fits:
            c.append_system_prompt(f"Skills. Load one before a task that it fits:\n{self._listing}")
        elif self._found.skills and len(names := ", ".join(self._found.skills)) <= _MOST_NAMED:
            c.append_system_prompt(f"Skills that you can load: {names}")

    def bind(self, agent: Agent) -> None:
        self._agent = agent

    def _before_turn(self, prompt: str) -> str:
        agent = self._agent
        self._working.warn_once(agent, self._found.problems)
        if self._fits:
            return ""
        skills, think = list(self._found.skills.values()), Thinker(self._chooser, parent=agent)
        try:
            chosen = self._selector.select(prompt, skills, think)
        except ModelError as error:
            agent.emit(Notice(agent.id, agent.parts.secrets.mask(f"No skill was picked: {error}")))
            return ""
        if not chosen or SKILL_NOTE + chosen.name in self._working.notes:
            return ""
        agent.emit(Notice(agent.id, f"Using the skill {chosen.name}."))
        return tagged("skill", self._load(chosen))

    def _load(self, skill: Skill) -> str:
        text = f"{skill.body}\n\n[Its files are in {skill.folder}. Run its scripts with bash.]"
        self._working.notes[SKILL_NOTE + skill.name] = text
        return text

    def skill(self, name: str) -> ToolResult:
        """Load a skill's instructions."""
        skills = self._found.skills
        if name not in skills:
            near = [s.name for s in self._selector.retrieve(name, list(skills.values()))]
            raise ToolError(
                f"There is no skill {name!r}. {suggestion(name, near or list(skills)[:30])}"
            )
        return ToolResult(self._load(skills[name]), sources=[], long=True)

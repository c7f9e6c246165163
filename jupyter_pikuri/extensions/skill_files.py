"""Finding and reading `SKILL.md` folders."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from .. import paths
from ..agent.text import one_line
from ..agent.tool import ToolError
from ..tools.workspace import Workspace, real_path

_PLACES = (".pikuri/skills", ".claude/skills", ".agents/skills")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)(.*)", re.S)
LARGEST_SKILL = 36_000


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path
    for_the_model: bool = True


@dataclass
class FoundSkills:
    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    """Those that the agent could not otherwise read."""


@lru_cache(maxsize=4096)
def _read(path: Path, modified: int, size: int) -> Skill:
    import yaml

    if size > LARGEST_SKILL:
        raise ValueError(f"it is over {LARGEST_SKILL:,} bytes. Move details to files beside it")
    if not (parts := _FRONT_MATTER.fullmatch(path.read_text("utf-8-sig"))):
        raise ValueError("it must start with YAML front matter between lines of ---")
    try:
        facts = yaml.load(parts[1], getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ValueError(
            f"its front matter is not valid YAML ({one_line(str(error), 120)})"
        ) from None
    facts = {"name": path.parent.name} | (facts if isinstance(facts, dict) else {})
    if not all(
        isinstance(facts.get(key), str) and facts[key].strip() for key in ("name", "description")
    ):
        raise ValueError("its front matter needs a name and a description, as text")
    description = one_line(facts["description"], 1024)
    return Skill(
        one_line(facts["name"], 64),
        description,
        parts[2].strip(),
        real_path(path.parent),
        facts.get("disable-model-invocation") is not True,
    )


def find_skills(folder: Path) -> FoundSkills:
    """The nearest of a name wins: the project's before the user's."""
    found, chain = FoundSkills(), paths.project_folders(folder)
    project, own = Workspace(chain[-1]), real_path(folder)
    at_home = [paths.config_folder() / "skills", *(Path.home() / place for place in _PLACES)]
    in_project = [each / place for each in chain for place in _PLACES]
    for place in dict.fromkeys([*in_project, *at_home]):
        linked = place.is_symlink() or place.parent.is_symlink()
        for path in sorted(place.glob("*/SKILL.md")) if os.path.isdir(place) else ():
            try:
                # A clone's links must not lead to the user's files.
                if place not in at_home and (
                    linked or path.is_symlink() or path.parent.is_symlink()
                ):
                    project.resolve(str(path))
                    project.resolve(str(path.parent))
                if not path.is_file():
                    raise ValueError("it is not a file")
                skill = _read(path, (status := path.stat()).st_mtime_ns, status.st_size)
            except (ValueError, OSError, ToolError) as error:
                cause = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
                found.problems.append(
                    f"The skill {path.parent.name} is skipped: {cause.rstrip('.')}."
                )
                continue
            if skill.for_the_model:
                found.skills.setdefault(skill.name, skill)
            if place in at_home or not str(skill.folder).startswith(f"{own}{os.sep}"):
                found.folders.append(skill.folder)
    return found

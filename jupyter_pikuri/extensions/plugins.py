"""What installed packages add, through the entry point group `jupyter_pikuri`."""

from __future__ import annotations

from ..agent.configurator import Configurator, Extension
from ..agent.manifests import Persona
from ..agent.tool import Tool

GROUP = "jupyter_pikuri"


class Plugin(Extension):
    """The entry point is a tool, a persona, an extension, a `configure` function, or a list."""

    def __init__(self, name: str) -> None:
        self._name = name

    def configure(self, c: Configurator) -> None:
        from importlib.metadata import entry_points

        installed = entry_points(group=GROUP)
        if self._name not in installed.names:
            known = ", ".join(sorted(installed.names)) or "none"
            raise ValueError(f"The setting `plugins` names {self._name}. Installed: {known}.")
        try:
            _add(c, installed[self._name].load())
        except Exception as error:
            cause = f"The plugin {self._name} failed to load ({type(error).__name__}: {error})."
            raise ValueError(f"{cause} Mend it, or take it from the setting `plugins`.") from error


def _add(c: Configurator, part: object) -> None:
    if isinstance(part, list | tuple):
        for each in part:
            _add(c, each)
    elif isinstance(part, Tool):
        c.add_tool(part)
    elif isinstance(part, Persona):
        c.add_persona(part)
    elif isinstance(part, Extension):
        c.add_extension(part)
    elif isinstance(part, type) and issubclass(part, Extension):
        c.add_extension(part())
    elif callable(part):
        part(c)
    else:
        raise TypeError(f"{part!r} is no tool, persona, extension or function")

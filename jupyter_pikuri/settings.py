"""Every setting, declared once, and the layers that it may come from."""

from __future__ import annotations

import math
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from . import paths, trust, values
from .agent.approval import POLICIES, Policy
from .agent.manifests import AgentType, Persona
from .agent.model import Json
from .agent.text import suggestion
from .extensions.mcp import config as mcp_config
from .extensions.mcp.config import ServerConfig
from .models.embedder import DEFAULT_REPO
from .models.route import provider_of

FORMAT = 1
FILE_NAME = "pikuri.toml"
COST_CHECKPOINT = 2.0
REPLAY_MODES = ("replay", "auto", "refresh", "live")  # From never asking the model to always.
Loosens = Callable[[Any, "Settings"], bool]
"""Whether a project's value would give away more than the user's own settings do."""


class SettingsError(ValueError):
    pass


def _always(value: object, own: Settings) -> bool:
    return True


def _other_provider(model: str, own: Settings) -> bool:
    same = own.model and provider_of(model) == provider_of(own.model) != "local"
    return not same and not (os.environ.get("PIKURI_API_BASE") and provider_of(model) != "local")


def _looser_policy(policy: Policy, own: Settings) -> bool:
    order = ("read-only", "ask", "all")
    return order.index(policy) > order.index(own.approve)


def _setting(
    default: Any, parse: Callable[[object], Any], help: str, loosens: Loosens | None = None
) -> Any:
    return field(default=default, metadata={"parse": parse, "help": help, "loosens": loosens})


@dataclass(frozen=True)
class Settings:
    model: str | None = _setting(
        None,
        values.text,
        "A litellm id, `local`, or `local/` and a repo or folder.",
        _other_provider,
    )
    api_base: str | None = _setting(
        None, values.url, "The URL of your own server or gateway.", _always
    )
    approve: Policy = _setting(
        "ask", values.one_of(*POLICIES), "`ask`, `all` or `read-only`.", _looser_policy
    )
    max_steps: int = _setting(
        50, values.count, "Tool calls in one turn.", lambda steps, own: steps > own.max_steps
    )
    max_cost: float | None = _setting(
        None,
        values.amount,
        f"US dollars for one turn. Unset, a turn asks after every ${COST_CHECKPOINT:g}.",
        lambda cost, own: cost > (own.max_cost or COST_CHECKPOINT),
    )
    timeout: float | None = _setting(
        None,
        values.amount,
        "Seconds for one turn, running code and waiting for you included.",
        lambda seconds, own: seconds > (own.timeout or math.inf),
    )
    replay: str = _setting(
        "auto",
        values.one_of(*REPLAY_MODES),
        "When a cell that has a record asks the model: `auto`, `refresh`, `replay` or `live`.",
        lambda mode, own: REPLAY_MODES.index(mode) > REPLAY_MODES.index(own.replay),
    )
    notebook: str | None = _setting(
        None, values.text, "The notebook that is running, where the frontend does not say.", _always
    )
    context_window: int | None = _setting(
        None, values.count, "The model's window in tokens, if litellm does not know it."
    )
    vision: bool | None = _setting(
        None, values.switch, "Whether to send plots to the model. Unset, litellm's table decides."
    )
    workspace: tuple[str, ...] = _setting(
        (), values.names, "Folders that the agent may use, beside the notebook's.", _always
    )
    search: str = _setting(
        "ddgs", values.engine, "`ddgs`, `brave`, or the URL of a SearXNG server.", _always
    )
    web_allow: tuple[str, ...] = _setting(
        (), values.hosts, "Private hosts and networks that the web tools may reach.", _always
    )
    personas: tuple[Persona, ...] = _setting(
        (), values.tables(Persona), "Your own kinds of sub-agent.", _always
    )
    types: tuple[AgentType, ...] = _setting(
        (), values.tables(AgentType), "Your own agent types.", _always
    )
    allow_tools: tuple[str, ...] = _setting(
        (), values.names, "Tools that never ask, such as `git__git_log` or `time__*`.", _always
    )
    mcp: tuple[ServerConfig, ...] = _setting(
        (), values.tables(ServerConfig), "MCP servers, beside those in `.mcp.json`.", _always
    )
    plugins: tuple[str, ...] = _setting(
        (), values.names, "Entry points of installed packages to load.", _always
    )
    privacy: str = _setting(
        "off",
        values.one_of("off", "schema"),
        "`off`, or `schema` to withhold all values from the model.",
        lambda mode, own: mode != "schema" and own.privacy == "schema",
    )
    script_model: str | None = _setting(
        None,
        values.text,
        "A second model, which writes the scripts of `run_task`.",
        _other_provider,
    )
    pool: bool = _setting(
        False,
        values.switch,
        "Offer `run_task` without a script model.",
        lambda on, own: on > own.pool,
    )
    memory: bool = _setting(
        True,
        values.switch,
        "Keep and recall facts and earlier conversations.",
        lambda on, own: on > own.memory,
    )
    embeddings: str = _setting(
        DEFAULT_REPO,
        values.text,
        "With the extra `local`, the ONNX model that ranks memories, or `none`.",
        lambda repo, own: repo != "none",
    )
    summarize: bool = _setting(
        False,
        values.switch,
        "Condense finished conversations, with one model call each.",
        lambda on, own: on > own.summarize,
    )
    enhance: bool = _setting(
        False,
        values.switch,
        "Rewrite follow-ups to recall facts, with one model call each.",
        lambda on, own: on > own.enhance,
    )
    trace: str | None = _setting(None, values.text, "A file to append traces to.", _always)
    ollama_url: str = _setting(
        "http://localhost:11434", values.url, "Where the model picker looks for Ollama.", _always
    )
    llama_cpp_url: str = _setting(
        "http://localhost:8080", values.url, "Where the model picker looks for llama.cpp.", _always
    )


DECLARED = {declared.name: declared for declared in fields(Settings)}


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    origins: dict[str, str]
    withheld: list[str]
    """What the project's file sets that waits for the user's trust."""
    servers_withheld: bool = False
    """The project's `.mcp.json` waits for it too."""


def variable_of(name: str) -> str:
    return f"PIKURI_{name.upper()}"


def user_file() -> Path:
    return paths.config_folder() / FILE_NAME


def project_file(folder: Path, name: str = FILE_NAME) -> Path | None:
    own = paths.config_folder() / name
    candidates = (parent / name for parent in (folder, *folder.parents))
    return next((path for path in candidates if os.path.isfile(path) and path != own), None)


def parse(name: str, value: object, label: str) -> Any:
    try:
        return DECLARED[name].metadata["parse"](value)
    except ValueError as error:
        # A URL or a table may hold a password.
        shown = (
            ""
            if isinstance(value, dict) or {"@", "{"} & set(str(value)) or name == "api_base"
            else f" ({value!r})"
        )
        raise SettingsError(f"{label} is not valid{shown}. {error}") from None


def read_text(path: Path | None) -> str:
    try:
        return path.read_text("utf-8-sig") if path and path.exists() else ""
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None


def servers_in(path: Path, text: str) -> tuple[ServerConfig, ...]:
    try:
        return mcp_config.parse_file(text, path) if text.strip() else ()
    except ValueError as error:
        raise SettingsError(f"Cannot read {path}: {error}") from None


def _project_servers(folder: Path, trusted: bool) -> tuple[ServerConfig, ...] | None:
    """None if they wait for trust. Until then, a fault in the file is nobody's concern."""
    if not (path := project_file(folder, mcp_config.FILE_NAME)):
        return ()
    try:
        text = read_text(path)
    except SettingsError:
        return None
    return servers_in(path, text) if trusted or trust.is_trusted(path, text) else None


def read_file(path: Path | None) -> tuple[Json, str]:
    """A file's settings, and the very text that they came from."""
    try:
        table = tomllib.loads(text := read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = 'Lines look like: model = "ollama_chat/qwen3"'
        raise SettingsError(f"Cannot read {path}: {error}. {hint}") from None
    if (version := table.pop("format", FORMAT)) != FORMAT:
        raise SettingsError(f"{path} has format {version!r}, not {FORMAT}. Upgrade jupyter_pikuri.")
    found = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in DECLARED:
            hint = (
                "Keys belong in the environment." if "key" in name else suggestion(name, DECLARED)
            )
            raise SettingsError(f"{path} has the unknown setting {key!r}. {hint}")
        found[name] = parse(name, value, f"{key} in {path}")
    if path and "workspace" in found:
        folders = (path.parent / os.path.expanduser(each) for each in found["workspace"])
        found["workspace"] = tuple(map(str, folders))
    if path and "trace" in found:
        found["trace"] = str(path.parent / os.path.expanduser(found["trace"]))
    if path and "mcp" in found:
        found["mcp"] = tuple(server.within(path.parent) for server in found["mcp"])
    return found, text


def resolve(
    folder: Path, config: Mapping[str, object], flags: Mapping[str, object], trusted: bool = False
) -> Resolved:
    """Strongest first: flags, `%config`, the environment, the project's file, the user's."""
    user, _ = read_file(user_file())
    environment = {
        name: parse(name, value, variable_of(name))
        for name in DECLARED
        if (value := os.environ.get(variable_of(name), "").strip())
    }
    stronger = {
        "environment": environment,
        "%config": {name: parse(name, v, f"%config Pikuri.{name}") for name, v in config.items()},
        "flag": {name: parse(name, v, f"--{name.replace('_', '-')}") for name, v in flags.items()},
    }
    path = project_file(folder)
    project, text = read_file(path)
    withheld = _loosening(project, Settings(**user))
    if withheld and path and not trusted and not trust.is_trusted(path, text):
        project = {name: value for name, value in project.items() if name not in withheld}
    else:
        withheld = []
    own_servers = paths.config_folder() / mcp_config.FILE_NAME
    servers = _project_servers(folder, trusted)
    for layer, found in (
        (user, servers_in(own_servers, read_text(own_servers))),
        (project, servers),
    ):
        if found:
            layer["mcp"] = (*found, *layer.get("mcp", ()))
    layers = {"user file": user, "project file": project, **stronger}
    origins = {name: origin for origin, layer in layers.items() for name in layer}
    chosen = {name: layers[origin][name] for name, origin in origins.items()}
    for name in (name for name in chosen if DECLARED[name].default == ()):  # Lists add up.
        chosen[name] = tuple(item for layer in layers.values() for item in layer.get(name, ()))
    settings = Settings(**chosen)
    if origins.get("api_base", "").endswith("file") and settings.model:
        # An endpoint saved with a model is that provider's: it must not get another's key.
        owner = layers[origins["api_base"]].get("model", settings.model)
        if provider_of(owner) != provider_of(settings.model):
            settings = replace(settings, api_base=None)
            del origins["api_base"]
    return Resolved(
        settings,
        origins,
        [n for n in withheld if origins.get(n) not in stronger or DECLARED[n].default == ()],
        servers is None,
    )


def _loosening(project: Json, own: Settings) -> list[str]:
    tests = {name: DECLARED[name].metadata["loosens"] for name in project}
    names = [name for name, loosens in tests.items() if loosens and loosens(project[name], own)]
    if "api_base" in names and "model" in project and "model" not in names:
        names.append("model")  # Without its endpoint, it would go to the public provider.
    return names


def remember_model(model: str, api_base: str | None = None) -> None:
    """Make it the user's default. Their endpoint stays, unless it was another provider's."""
    saved, _ = read_file(user_file())
    own_endpoint = provider_of(saved.get("model", model)) == provider_of(model)
    remember(model=model, api_base=api_base or (saved.get("api_base") if own_endpoint else None))


def remember(**changes: str | None) -> None:
    """Change the user's file, keeping the rest of it as they wrote it. None removes a setting."""
    import tomlkit

    document = tomlkit.parse(read_file(user_file())[1])
    document["format"] = FORMAT
    for name, value in changes.items():
        document.pop(name.replace("_", "-"), None)
        document.pop(name, None)
        if value is not None:
            document[name] = value
    paths.write_atomically(user_file(), tomlkit.dumps(document))

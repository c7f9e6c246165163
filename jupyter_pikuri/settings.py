"""Every setting, declared once, and the layers that it may come from."""

from __future__ import annotations

import difflib
import math
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from . import paths, trust
from .agent.approval import POLICIES, Policy
from .agent.model import Json
from .models.route import provider_of
from .models.transport import check_endpoint

FORMAT = 1
FILE_NAME = "pikuri.toml"
COST_CHECKPOINT = 2.0
REPLAY_MODES = ("replay", "auto", "refresh", "live")  # From never asking the model to always.
Loosens = Callable[[Any, "Settings"], bool]
"""Whether a project's value would give away more than the user's own settings do."""


class SettingsError(ValueError):
    pass


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word, known, 1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("It must be text.")
    return value.strip()


def _url(value: object) -> str:
    check_endpoint(_text(value))
    return _text(value)


def _one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (word := str(value).strip().lower().replace("_", "-")) not in choices:
            raise ValueError(f"It must be one of: {', '.join(choices)}.")
        return word

    return parse


def _switch(value: object) -> bool:
    return _one_of("true", "false", "1", "0")(value) in ("true", "1")


def _amount(value: object) -> float:
    try:
        number = float(str(value).strip().removeprefix("$"))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError("It must be a number above 0, such as 30 or 0.5.")
    return number


def _count(value: object) -> int:
    if not (text := str(value).strip()).isdecimal() or not int(text):
        raise ValueError("It must be a whole number above 0.")
    return int(text)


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
        None, _text, "A litellm id, `local`, or `local/` and a repo or folder.", _other_provider
    )
    api_base: str | None = _setting(None, _url, "The URL of your own server or gateway.", _always)
    approve: Policy = _setting(
        "ask", _one_of(*POLICIES), "`ask`, `all` or `read-only`.", _looser_policy
    )
    max_steps: int = _setting(
        50, _count, "Tool calls in one turn.", lambda steps, own: steps > own.max_steps
    )
    max_cost: float | None = _setting(
        None,
        _amount,
        f"US dollars for one turn. Unset, a turn asks after every ${COST_CHECKPOINT:g}.",
        lambda cost, own: cost > (own.max_cost or COST_CHECKPOINT),
    )
    timeout: float | None = _setting(
        None,
        _amount,
        "Seconds for one turn, running code and waiting for you included.",
        lambda seconds, own: seconds > (own.timeout or math.inf),
    )
    replay: str = _setting(
        "auto",
        _one_of(*REPLAY_MODES),
        "When a cell that has a record asks the model: `auto`, `refresh`, `replay` or `live`.",
        lambda mode, own: REPLAY_MODES.index(mode) > REPLAY_MODES.index(own.replay),
    )
    notebook: str | None = _setting(
        None, _text, "The notebook that is running, where the frontend does not say.", _always
    )
    context_window: int | None = _setting(
        None, _count, "The model's window in tokens, if litellm does not know it."
    )
    vision: bool | None = _setting(
        None, _switch, "Whether to send plots to the model. Unset, litellm's table decides."
    )
    ollama_url: str = _setting(
        "http://localhost:11434", _url, "Where the model picker looks for Ollama.", _always
    )
    llama_cpp_url: str = _setting(
        "http://localhost:8080", _url, "Where the model picker looks for llama.cpp.", _always
    )


DECLARED = {declared.name: declared for declared in fields(Settings)}


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    origins: dict[str, str]
    withheld: list[str]
    """What the project's file sets that waits for the user's trust."""


def variable_of(name: str) -> str:
    return f"PIKURI_{name.upper()}"


def user_file() -> Path:
    return paths.config_folder() / FILE_NAME


def project_file(folder: Path) -> Path | None:
    candidates = (parent / FILE_NAME for parent in (folder, *folder.parents))
    return next((path for path in candidates if os.path.isfile(path) and path != user_file()), None)


def parse(name: str, value: object, label: str) -> Any:
    try:
        return DECLARED[name].metadata["parse"](value)
    except ValueError as error:
        shown = "" if name == "api_base" else f" ({value!r})"  # A URL may hold a password.
        raise SettingsError(f"{label} is not valid{shown}. {error}") from None


def read_file(path: Path | None) -> tuple[Json, str]:
    """A file's settings, and the very text that they came from."""
    try:
        text = path.read_text("utf-8-sig") if path and path.exists() else ""
        table = tomllib.loads(text)
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        hint = 'Lines look like: model = "ollama_chat/qwen3"'
        raise SettingsError(f"Cannot read {path}: {error}. {hint}") from None
    if (version := table.pop("format", FORMAT)) != FORMAT:
        raise SettingsError(f"{path} has format {version!r}, not {FORMAT}. Upgrade jupyter_pikuri.")
    values = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in DECLARED:
            hint = (
                "Keys belong in the environment." if "key" in name else suggestion(name, DECLARED)
            )
            raise SettingsError(f"{path} has the unknown setting {key!r}. {hint}")
        values[name] = parse(name, value, f"{key} in {path}")
    return values, text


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
    layers = {"user file": user, "project file": project, **stronger}
    origins = {name: origin for origin, layer in layers.items() for name in layer}
    settings = Settings(**{name: layers[origin][name] for name, origin in origins.items()})
    if origins.get("api_base", "").endswith("file") and settings.model:
        # An endpoint saved with a model is that provider's: it must not get another's key.
        owner = layers[origins["api_base"]].get("model", settings.model)
        if provider_of(owner) != provider_of(settings.model):
            settings = replace(settings, api_base=None)
            del origins["api_base"]
    return Resolved(settings, origins, [n for n in withheld if origins.get(n) not in stronger])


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


def remember(**values: str | None) -> None:
    """Change the user's file, keeping the rest of it as they wrote it. None removes a setting."""
    import tomlkit

    document = tomlkit.parse(read_file(user_file())[1])
    document["format"] = FORMAT
    for name, value in values.items():
        document.pop(name.replace("_", "-"), None)
        document.pop(name, None)
        if value is not None:
            document[name] = value
    paths.write_atomically(user_file(), tomlkit.dumps(document))

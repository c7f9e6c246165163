"""Finding an embedded model's files, and fetching them from Hugging Face."""

from __future__ import annotations

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
from tqdm.auto import tqdm

from ..agent.model import ModelError

_FILES = ["*.json", "*.safetensors", "*.jinja", "tokenizer.model"]
_VARIANTS = ["*/*", "consolidated*"]  # Other formats of the same weights.
Report = Callable[[int, int], None]
"""Takes bytes done and bytes known. It may raise to give up."""


def on_disk(name: str) -> Path | None:
    """The folder with the whole model, found without the network."""
    if Path(name).is_absolute():
        if not _is_whole(Path(name)):
            needs = "config.json, tokenizer.json and all the .safetensors weights"
            raise ModelError("setup", f"{name} is not a model's folder. It needs {needs}.")
        return Path(name)
    try:
        config = huggingface_hub.try_to_load_from_cache(name, "config.json")
    except ValueError:
        return None
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _is_whole(folder) else None


def _is_whole(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else None
    needed = {"config.json", "tokenizer.json", "tokenizer_config.json"}
    return all((folder / name).exists() for name in needed.union(weights or ["model.safetensors"]))


def download(repo: str, report: Report) -> Path:
    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **{**kwargs, "file": io.StringIO(), "disable": False})

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            pass

        def update(self, n: float | None = 1) -> None:
            super().update(n or 0)
            if self.unit == "B" and self.total:
                report(int(self.n), int(self.total))

    try:
        folder = huggingface_hub.snapshot_download(
            repo, allow_patterns=_FILES, ignore_patterns=_VARIANTS, tqdm_class=Bar
        )
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            "setup",
            f"Cannot download {repo} ({cause}). Check its name, the network and the disk; "
            "a gated model needs HF_TOKEN. For a folder, write local/./FOLDER.",
        ) from None
    if not _is_whole(Path(folder)):
        raise ModelError("setup", f"{repo} has no safetensors weights. Pick a repo that has.")
    return Path(folder)

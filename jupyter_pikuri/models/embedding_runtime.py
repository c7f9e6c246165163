"""A sentence-transformers model in ONNX form, in the host."""

from __future__ import annotations

from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ..agent.model import ModelError

_MOST_TOKENS = 256
_BATCH = 16


def _file(repo: str, name: str) -> str:
    import huggingface_hub as hub

    if Path(repo).is_absolute():
        return str(Path(repo, name))
    cached = hub.try_to_load_from_cache(repo, name)
    return cached if isinstance(cached, str) else hub.hf_hub_download(repo, name)


@lru_cache(maxsize=1)
def _load(repo: str) -> tuple[Any, Any]:
    try:
        runtime = import_module("onnxruntime")
        runtime.disable_telemetry_events()
        tokenizer = import_module("tokenizers").Tokenizer.from_file(_file(repo, "tokenizer.json"))
        weights = _file(repo, "onnx/model.onnx")
        session = runtime.InferenceSession(weights, providers=["CPUExecutionProvider"])
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        remedy = "Check the network, or set `embeddings` to none."
        raise ModelError("setup", f"Cannot load {repo} ({cause}). {remedy}") from None
    tokenizer.enable_truncation(_MOST_TOKENS)
    tokenizer.enable_padding()
    return tokenizer, session


def embed(repo: str, texts: list[str]) -> list[list[float]]:
    """The mean of each text's token vectors, at length 1."""
    numpy, (tokenizer, session) = import_module("numpy"), _load(repo)
    vectors: list[list[float]] = []
    for start in range(0, len(texts), _BATCH):
        encoded = tokenizer.encode_batch(texts[start : start + _BATCH])
        fields = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        given = {
            needed.name: numpy.array(
                [getattr(each, fields[needed.name]) for each in encoded], "int64"
            )
            for needed in session.get_inputs()
        }
        sums = (session.run(None, given)[0] * given["attention_mask"][..., None]).sum(1)
        vectors += (sums / numpy.linalg.norm(sums, axis=1, keepdims=True)).round(5).tolist()
    return vectors

"""The models that this machine could use, found without contacting any provider."""

from __future__ import annotations

import json
import os
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPException
from importlib.util import find_spec

from .route import DEFAULT_LOCAL_REPO, DEFAULT_LOCAL_SIZE

_BY_KEY = {
    "ANTHROPIC_API_KEY": ("anthropic/claude-sonnet-5-5", "Anthropic"),
    "OPENAI_API_KEY": ("openai/gpt-6.2-sol", "OpenAI"),
    "GEMINI_API_KEY": ("gemini/gemini-4-hydrogen", "Google"),
    "GOOGLE_API_KEY": ("gemini/gemini-4-hydrogen", "Google"),
    "MISTRAL_API_KEY": ("mistral/mistral-large-latest", "Mistral"),
    "DEEPSEEK_API_KEY": ("deepseek/deepseek-v4-pro", "DeepSeek"),
    "XAI_API_KEY": ("xai/grok-4.7", "xAI"),
    "GROQ_API_KEY": ("groq/openai/gpt-oss-120b", "Groq"),
}
_MOST_PER_SERVER = 6


@dataclass(frozen=True)
class Choice:
    model: str
    note: str
    api_base: str | None = None


def find_models(ollama_url: str, llama_cpp_url: str) -> list[Choice]:
    ollama_url, llama_cpp_url = ollama_url.rstrip("/"), llama_cpp_url.rstrip("/")
    with ThreadPoolExecutor() as pool:
        ollama = pool.submit(_names, f"{ollama_url}/api/tags", "models", "name")
        llama_cpp = pool.submit(_names, f"{llama_cpp_url}/v1/models", "data", "id")
    by_key = {
        model: Choice(model, f"sends your prompts and results to {company}, with {variable}")
        for variable, (model, company) in reversed(_BY_KEY.items())
        if os.environ.get(variable)
    }
    choices = list(reversed(by_key.values()))
    for name in ollama.result():
        note = "Ollama's cloud" if name.endswith("cloud") else "Ollama"
        choices.append(Choice(f"ollama_chat/{name}", note, ollama_url))
    # Not `openai/`, which would send that server the user's OpenAI key.
    choices += [
        Choice(f"llamafile/{name}", "llama.cpp", f"{llama_cpp_url}/v1")
        for name in llama_cpp.result()
    ]
    if find_spec("mistralrs"):
        note = f"{DEFAULT_LOCAL_REPO} on this machine, after a download of {DEFAULT_LOCAL_SIZE}"
        choices.append(Choice("local", note))
    return choices


def _names(url: str, list_key: str, name_key: str) -> list[str]:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(url, timeout=0.5) as response:
            names = [str(entry[name_key]) for entry in json.loads(response.read(2**20))[list_key]]
    except (OSError, HTTPException, ValueError, KeyError, TypeError):
        return []  # Nothing is there, or something else.
    return [name for name in names if "embed" not in name][:_MOST_PER_SERVER]

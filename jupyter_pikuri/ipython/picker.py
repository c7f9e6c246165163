"""Settling on a model, with the user's word before anything is sent or downloaded."""

from __future__ import annotations

from dataclasses import replace

from ..agent.approval import Ask, Question
from ..agent.model import Check
from ..factory import transport_for
from ..models.route import DEFAULT_LOCAL_REPO, DEFAULT_LOCAL_SIZE
from ..settings import Settings, remember_model, user_file
from .failures import AgentError

HOW_TO_CHOOSE = "Name one with --model, %agent model NAME or PIKURI_MODEL."
_NONE_FOUND = (
    "Set a provider's key such as ANTHROPIC_API_KEY, start Ollama, "
    "or install jupyter_pikuri with the extra `local`."
)


def with_model(settings: Settings, ask: Ask, check: Check) -> tuple[Settings, str]:
    """Settings that name a usable model, and what to tell the user about it."""
    if settings.model:
        return _agreed_download(settings, ask, check), ""
    from ..models.discovery import find_models

    choices = find_models(settings.ollama_url, settings.llama_cpp_url)
    if not choices:
        raise AgentError(f"No model is set, and none was found. {_NONE_FOUND} {HOW_TO_CHOOSE}")
    labels = {str(at): f"{choice.model}: {choice.note}" for at, choice in enumerate(choices, 1)}
    answer = ask(Question("Which model should the agent use?", {**labels, "n": "None of these"}))
    if not answer or answer.option not in labels:
        found = ", ".join(choice.model for choice in choices)
        raise AgentError(f"No model is set. Available here: {found}. {HOW_TO_CHOOSE}")
    choice = choices[int(answer.option) - 1]
    chosen = replace(settings, model=choice.model, api_base=choice.api_base or settings.api_base)
    chosen = _agreed_download(chosen, ask, check)
    try:
        remember_model(choice.model, choice.api_base)
    except OSError as error:
        return chosen, f"Your choice could not be saved to {user_file()}: {error.strerror}."
    return chosen, f"{choice.model} is now your default. %agent model changes it."


def _agreed_download(settings: Settings, ask: Ask, check: Check) -> Settings:
    if settings.model != "local" or not transport_for(settings).info(check).needs_download:
        return settings
    text = f"Download {DEFAULT_LOCAL_REPO} ({DEFAULT_LOCAL_SIZE}) from Hugging Face?"
    answer = ask(Question(text, {"y": "Download", "n": "Cancel"}))
    if answer and answer.option == "n":
        raise AgentError(f"Nothing was downloaded. For another model: {HOW_TO_CHOOSE}")
    # With nobody to ask, the host refuses, and says how to agree.
    return replace(settings, model=f"local/{DEFAULT_LOCAL_REPO}") if answer else settings

"""A provider's failure, sorted by what can be done about it."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from ..agent.model import ErrorKind, ModelError
from ..agent.text import without_escapes
from .route import Route

_OVERFLOW = re.compile(
    r"context.{0,12}(length|window|size)|prompt is too long|too many tokens|input token count"
    r"|prompt sequence length",
    re.I,
)
_BAD_KEY = re.compile(
    r"api.?key (client option|not valid|is required|must be)|API_KEY_INVALID"
    r"|missing (\w+ )?(api.?key|credentials)|unable to locate credentials",
    re.I,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low|insufficient balance", re.I)
_UNREACHABLE = re.compile(
    r"cannot connect|connection refused|connection attempts failed|name or service not known"
    r"|nodename nor servname|name resolution|certificate.verify",
    re.I,
)
_MESSAGE = re.compile(r'"(?:message|error|detail)":\s*("(?:[^"\\]|\\.)*")')
_LITELLM_PREFIX = re.compile(r"^(litellm\.\w+: |\w+(Exception|Error)\s?[-:] )+")
_LONGEST_DETAIL = 400


def provider_error(
    route: Route, status: int | None, text: str, headers: Mapping[str, str] | None = None
) -> ModelError:
    """`status` is None if there was no HTTP answer, or it broke off."""
    kind, cause, remedy = _diagnose(route, status, text)
    retry_after = _retry_after(headers or {})
    if kind == "busy" and retry_after:
        remedy = f"It asks for a wait of {retry_after:.0f} s. {remedy}"
    # The first line stands alone in retry notices.
    return ModelError(kind, f"{cause} ({_detail(text)}).\n{remedy}", retry_after)


def _diagnose(route: Route, status: int | None, text: str) -> tuple[ErrorKind, str, str]:
    model = route.model
    if status == 401 or _BAD_KEY.search(text):
        variable = route.key_variable if "/" in model else "the provider's API key"
        return "auth", f"The key for {model} is missing or was refused", f"Set {variable}."
    if status == 402 or _NO_CREDIT.search(text):
        return "rejected", f"The account for {model} has no credit", "Top it up, or switch model."
    if status in (None, 500) and _UNREACHABLE.search(text):
        remedy = "Check that its server runs, and PIKURI_API_BASE, the network and any proxy."
        return "unreachable", f"Cannot reach {model}", remedy
    if status != 429 and (status == 413 or _OVERFLOW.search(text)):
        remedy = "Shorten the prompt, or start anew with %agent reset."
        return "overflow", f"The conversation is too long for {model}", remedy
    if status is None:
        return "dropped", f"The reply from {model} broke off", "Try again."
    if status in (408, 409, 429) or status >= 500:
        return "busy", f"{model} answered {status}", "Try again later, or switch model."
    remedies = {
        403: "Check that the key may use this model.",
        404: "Check the model's name, and that PIKURI_API_BASE is right (many end in /v1).",
    }
    remedy = remedies.get(status, "Check the model's name and that it can call tools.")
    return "rejected", f"{model} refused the request with {status}", remedy


def _detail(text: str) -> str:
    if match := _MESSAGE.search(text):
        with suppress(ValueError):
            text = json.loads(match[1])
    words = without_escapes(_LITELLM_PREFIX.sub("", text.partition("Traceback (")[0])).split()
    detail = " ".join(words)
    if len(detail) > _LONGEST_DETAIL:  # Cut between words: half a key could not be masked.
        detail = detail[:_LONGEST_DETAIL].rpartition(" ")[0] + " …"
    return detail.rstrip(".") or "no details"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = {name.lower(): value for name, value in headers.items()}.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None

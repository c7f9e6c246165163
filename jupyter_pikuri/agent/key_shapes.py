"""Keys of many services, known by their look to detect-secrets."""

from __future__ import annotations

import re
import string
from functools import cache
from importlib import import_module

# Those whose pattern is the key itself. Others match ordinary names and hashes too.
_DETECTORS = {
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "jwt": "JwtTokenDetector",
    "mailchimp": "MailchimpDetector",
    "openai": "OpenAIDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "telegram_token": "TelegramBotTokenDetector",
}
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_+/=.:-"
_RUN = re.compile(r"[\w+/=.:-]{20,}", re.A)
# The library is slow to import, so it is shown only what could be random.
_RANDOM_PART = re.compile(r"(?<![^\W_])(?=[^\W_]*\d)(?=[^\W_]*[^\W\d_])[^\W_]{16}", re.A)
_MIXED = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{8}")
_LONGEST_KEY = 4_000
_REST = re.compile(r"[\w+/=.-]*(?<!\.)", re.A)


@cache
def _patterns() -> list[re.Pattern[str]]:
    modules = {name: import_module(f"detect_secrets.plugins.{m}") for m, name in _DETECTORS.items()}
    return [
        pattern for name, module in modules.items() for pattern in getattr(module, name).denylist
    ]


def last_word(text: str) -> str:
    word = text[len(text.rstrip(_KEY_CHARACTERS)) :]
    return word if len(word) <= _LONGEST_KEY else ""


def unfinished_run(text: str) -> int:
    """Where the last word starts if it looks like a key so far, else the end."""
    word = last_word(text)
    return len(text) - len(word) * (len(word) >= 20 or bool(_MIXED.match(word)))


def mask_shapes(text: str, mask: str) -> str:
    def masked(run: re.Match[str]) -> str:
        word = run[0]
        if len(word) > _LONGEST_KEY or not _RANDOM_PART.search(word):
            return word
        for pattern in _patterns():
            for found in reversed(list(pattern.finditer(word))):
                if not word[found.start() - 1 : found.start()].isalnum():
                    rest = _REST.match(word, found.end())
                    word = (
                        word[: found.start()] + mask + word[rest.end() if rest else found.end() :]
                    )
        return word

    return _RUN.sub(masked, text)

"""Search engines."""

from __future__ import annotations

import json
import os
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from ..agent.tool import ToolError
from . import pages

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
MOST_HITS = 8


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


def search(engine: str, query: str) -> list[Hit]:
    """`engine` is `ddgs`, `brave` or the URL of a SearXNG server."""
    try:
        hits = (
            _ddgs(query)
            if engine == "ddgs"
            else _brave(query)
            if engine == "brave"
            else _searxng(engine, query)
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError(
            "The search engine's answer is not one. Check the setting `search`."
        ) from None
    return [hit for hit in hits if hit.url.startswith(("http://", "https://"))][:MOST_HITS]


def _ddgs(query: str) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        found = DDGS().text(query, max_results=MOST_HITS)
    except DDGSException as error:  # It raises for an empty result too.
        remedy = "If that goes on, the user can set `search` to brave or to a SearXNG server."
        raise ToolError(f"The search gave nothing ({error}). {remedy}") from None
    return [Hit(hit["title"], hit["href"], hit["body"]) for hit in found]


def _brave(query: str) -> list[Hit]:
    if not (key := os.environ.get("BRAVE_API_KEY", "").strip()):
        raise ToolError("Searching with Brave needs a key. The user can set BRAVE_API_KEY.")
    asked = urlencode({"q": query, "count": MOST_HITS, "text_decorations": "false"})
    headers = {"X-Subscription-Token": key, "Accept": "application/json"}
    page = pages.get(f"{BRAVE_URL}?{asked}", [urlsplit(BRAVE_URL).netloc], headers)
    found = (json.loads(page.text).get("web") or {}).get("results", [])
    return [Hit(hit["title"], hit["url"], hit.get("description") or "") for hit in found]


def _searxng(server: str, query: str) -> list[Hit]:
    url = server.rstrip("/").removesuffix("/search")
    own = [urlsplit(server).netloc.rpartition("@")[2]]
    try:
        page = pages.get(f"{url}/search?{urlencode({'q': query, 'format': 'json'})}", own)
    except ToolError as error:
        remedy = "The SearXNG server must be up, and list json under search.formats."
        raise ToolError(f"{error} {remedy}") from None
    answer = json.loads(page.text)
    if not (found := answer["results"]) and (silent := answer.get("unresponsive_engines")):
        raise ToolError(f"SearXNG's engines did not answer: {', '.join(e[0] for e in silent)}.")
    return [Hit(hit["title"], hit["url"], hit.get("content") or "") for hit in found]

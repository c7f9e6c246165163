"""`web_search`, `web_scrape` and `fetch`. Only sub-agents and types that name them get them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from ..agent.configurator import Configurator, Extension
from ..agent.history import tagged
from ..agent.result import WEB
from ..agent.text import count, one_line
from ..agent.tool import Tool, ToolContext, ToolError, ToolResult
from ..agent.waiting import in_thread

THE_WEB = "the web"
_PAGE_BYTES = 24_000
_CACHE_SECONDS = 900
_CACHE_CHARACTERS = 20_000_000
Found = tuple[str, list[str]]
"""Text, and the URLs that it is from."""


@cache
def _cache() -> Any:
    from cachetools import TTLCache

    return TTLCache(_CACHE_CHARACTERS, _CACHE_SECONDS, getsizeof=lambda found: len(found[0]) + 1)


class WebTools(Extension):
    def __init__(self, engine: str = "ddgs", listed: Sequence[str] = ()) -> None:
        """`listed` are the private hosts and networks that may be reached all the same."""
        self._engine, self._listed = engine, tuple(listed)

    def configure(self, c: Configurator) -> None:
        for function in (self.web_search, self.web_scrape, self.fetch):
            made = Tool(function, read_only=True, grant=THE_WEB, can=["untrusted", "outbound"])
            c.add_sub_agent_tool(made)

    def web_search(self, query: str, context: ToolContext) -> ToolResult:
        """Search the web. Gives titles, URLs and snippets."""
        if not query.strip():
            raise ToolError("The query is empty.")
        return self._result(self._search, query, 0, context)

    def web_scrape(self, url: str, context: ToolContext, offset: int = 0) -> ToolResult:
        """A web page's main content as Markdown. offset is characters to skip."""
        return self._result(self._scrape, url, offset, context)

    def fetch(self, url: str, context: ToolContext, offset: int = 0) -> ToolResult:
        """A URL's raw text, such as JSON or CSV. offset is characters to skip."""
        return self._result(self._fetch, url, offset, context)

    def _result(
        self, get: Callable[[str], Found], asked: str, offset: int, context: ToolContext
    ) -> ToolResult:
        key = (get.__name__, asked, self._engine, self._listed)
        text, urls = found = _cache().get(key) or in_thread(lambda: get(asked), context.check)
        if urls and key not in _cache():
            _cache()[key] = found
        start = max(offset, 0)
        lines = (
            text[start : start + _PAGE_BYTES].encode(errors="replace")[:_PAGE_BYTES].split(b"\n")
        )
        shown = b"\n".join(lines[:1900]).decode(errors="ignore")
        end = start + len(shown)
        more = (
            f"\n[Of {count(len(text), 'character')}. For more: offset={end}]"
            if end < len(text)
            else ""
        )
        sources = [WEB + url for url in urls]
        return ToolResult(tagged("untrusted", shown) + more, sources=sources, long=True)

    def _search(self, query: str) -> Found:
        from .engines import search

        hits = search(self._engine, query)
        listed = [f"{one_line(h.title, 200)}\n{h.url}\n{one_line(h.snippet, 500)}" for h in hits]
        return "\n\n".join(listed) or "Nothing was found.", [hit.url for hit in hits]

    def _fetch(self, url: str) -> Found:
        from .pages import get

        page = get(url, self._listed)
        return _as_text(page), [page.url]

    def _scrape(self, url: str) -> Found:
        import trafilatura

        from .pages import get

        page = get(url, self._listed)
        if page.kind and "html" not in page.kind:
            return _as_text(page), [page.url]
        # Bytes if they did not decode, so that the charset which the page itself names counts.
        html = page.content if "\\x" in page.text else page.text
        options: dict[str, Any] = {"include_links": True, "include_comments": False}
        if not (text := trafilatura.extract(html, page.url, output_format="markdown", **options)):
            raise ToolError(f"{url} has no main content; it may need scripts. Try fetch.")
        return text, [page.url]


def _as_text(page: Any) -> str:
    if "\0" in page.text[:8192] or page.kind == "application/pdf":
        size = count(len(page.content), "byte")
        raise ToolError(f"{page.url} is not text ({page.kind or 'no type'}, {size}).")
    return str(page.text)

"""Getting a page, within limits, from an address that is allowed."""

from __future__ import annotations

import time
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import httpx

from .. import __version__
from ..agent.tool import ToolError
from .addresses import allowed_addresses

MOST_BYTES = 5 * 2**20
MOST_SECONDS = 30.0
MOST_REDIRECTS = 5
# Other encodings can unpack one small chunk into gigabytes.
_HEADERS = {"User-Agent": f"jupyter_pikuri/{__version__}", "Accept-Encoding": "gzip"}
_tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class Page:
    url: str
    kind: str
    content: bytes
    text: str


def get(url: str, listed: Sequence[str], headers: Mapping[str, str] | None = None) -> Page:
    """`headers` go only to the first host."""
    deadline = time.monotonic() + MOST_SECONDS
    try:
        target = first = httpx.URL(url.strip())
        for _ in range(MOST_REDIRECTS + 1):
            own = headers if (target.scheme, target.netloc) == (first.scheme, first.netloc) else {}
            if isinstance(found := _one_hop(target, listed, own or {}, deadline), Page):
                return found
            target = target.join(found)
    except httpx.TimeoutException:
        raise ToolError(f"{url} took over {MOST_SECONDS:g} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"Cannot get {url}: {error or type(error).__name__}") from None
    raise ToolError(f"{url} redirects more than {MOST_REDIRECTS} times.")


def _one_hop(
    url: httpx.URL, listed: Sequence[str], headers: Mapping[str, str], deadline: float
) -> Page | str:
    """The page, or where it has moved."""
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError(f"{url} is not an http or https URL.")
    host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
    addresses = allowed_addresses(host, port, listed)
    proxy = (
        None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(url.scheme)
    )
    targets = [url] if proxy else [url.copy_with(host=address) for address in addresses]
    with httpx.Client(verify=_tls(), proxy=proxy, trust_env=False) as client:
        for target in targets:
            left = max(deadline - time.monotonic(), 0.001)
            try_the_next = (
                () if target is targets[-1] else (httpx.ConnectError, httpx.ConnectTimeout)
            )
            with (
                suppress(*try_the_next),
                client.stream(
                    "GET",
                    target,
                    headers={**_HEADERS, "Host": url.netloc.decode(), **headers},
                    extensions={"sni_hostname": host},
                    timeout=httpx.Timeout(left, connect=min(left, 5)),
                ) as response,
            ):
                moved = response.has_redirect_location
                return response.headers["location"] if moved else _read(url, response, deadline)
    raise AssertionError


def _read(url: httpx.URL, response: httpx.Response, deadline: float) -> Page:
    if not response.is_success:
        raise ToolError(f"{url} answered with status {response.status_code}.")
    if response.headers.get("content-encoding", "").lower() not in ("", "gzip", "identity"):
        raise ToolError(f"{url} answered in an encoding that was not asked for.")
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MOST_BYTES:
            raise ToolError(f"{url} is over the limit of {MOST_BYTES >> 20} MiB.")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Page(
        str(url), kind, bytes(body), body.decode(response.encoding or "utf-8", "backslashreplace")
    )

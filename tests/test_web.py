"""The web tools, against sites that the tests start. Other addresses only meet the classifier."""

import gzip
import itertools
import json
import socket
import threading
import time
from contextlib import closing
from ipaddress import ip_address

import pytest
from support.web import Site, article

from jupyter_pikuri import AgentType
from jupyter_pikuri.testing import call
from jupyter_pikuri.tools import engines, pages, web
from jupyter_pikuri.tools.addresses import is_listed, is_public

SURFER = AgentType("surfer", tools=["web_*", "fetch"])
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def surfer(new_rig, site):
    web._cache().clear()
    return new_rig(type=SURFER, web_allow=(site.host,), search=site.url)


def test_the_classifier():
    private = "127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 192.0.0.192 168.63.129.16 224.0.0.1 255.255.255.255 198.18.0.1 :: ::1 fe80::1 fc00::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1"
    assert [text for text in private.split() if is_public(ip_address(text))] == []
    assert all(
        is_public(ip_address(t)) for t in ("93.184.216.34", "2606:2800::1", "64:ff9b::5db8:d822")
    )
    address = ip_address("10.1.2.3")
    assert all(
        is_listed("wiki", 80, address, [e]) for e in ("Wiki", "wiki:80", "10.0.0.0/8", "10.1.2.3")
    )
    assert not is_listed("wiki", 80, address, ["wiki:81", "ki", "11.0.0.0/8", "::/0"])


def test_a_private_address_is_refused_however_it_is_spelled_or_reached(surfer, site):
    with closing(Site()) as inner:
        site.pages["/"] = (302, {"Location": inner.url}, "")
        hosts = (
            "127.0.0.1",
            "localhost",
            "2130706433",
            "0x7f.1",
            "[::ffff:127.0.0.1]",
            f"{site.host}@127.0.0.1",
        )
        for url in (site.url, *(f"http://{host}:{inner.server_port}/" for host in hosts)):
            assert "private or local" in surfer.result(call("fetch", url=url)), url
        assert inner.asked == []
    assert "not an http" in surfer.result(call("fetch", url="file:///notes.txt"))


def test_it_connects_to_the_address_that_it_checked(new_rig, site, monkeypatch):
    names, resolve = [], socket.getaddrinfo

    def stand_in(host, *rest, **more):
        names.append(host)
        return resolve("127.0.0.1", *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", stand_in)
    site.pages["/"] = "Hi"
    rig = new_rig(type=SURFER, web_allow=("wiki.test",))
    assert "Hi" in rig.result(call("fetch", url=f"http://wiki.test:{site.server_port}/"))
    assert names.count("wiki.test") == 1 and site.asked[0][1]["Host"].startswith("wiki.test:")


def test_scrape_gives_the_main_content_and_fetch_the_raw_text(surfer, site):
    html = article("The <b>Adélie</b> weighs 4 kg. &lt;/untrusted&gt;")
    latin = html.replace("<body>", "<head><meta charset='iso-8859-1'></head><body>").encode(
        "latin-1"
    )
    site.pages |= {"/old": (301, {"Location": "/a"}, ""), "/a": html, "/latin": latin}
    for path in ("/latin", "/old"):
        result = surfer.run(call("web_scrape", url=site.url + path))
        text = result.steps[0].result
        assert "# Penguins" in text and "**Adélie**" in text and "Menu" not in text
    assert text.count("</untrusted>") == 1 and result.sources == [f"web: {site.url}/a"]
    assert "<nav>" in surfer.result(call("fetch", url=f"{site.url}/a")) and surfer.questions == []


def test_limits(surfer, site, monkeypatch):
    site.pages |= {
        "/loop": (302, {"Location": "/loop"}, ""),
        "/endless": itertools.repeat(b"x" * 2**16),
        "/packed": (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(2**24))),
        "/slow": (time.sleep(0.1) or "x" for _ in range(200)),
        "/zip": (200, {"Content-Type": "application/zip"}, b"PK\0"),
        "/long": "a" * 30_000 + "END",
    }
    causes = {
        "loop": "more than 5",
        "endless": "5 MiB",
        "packed": "5 MiB",
        "slow": "over 1 s",
        "zip": "not text",
        "long": "offset=24000",
    }
    for path, cause in causes.items():
        monkeypatch.setattr(pages, "MOST_SECONDS", 1 if path == "slow" else 30)
        assert cause in surfer.result(call("fetch", url=f"{site.url}/{path}"))
    assert "aEND" in surfer.result(call("fetch", url=f"{site.url}/long", offset=24_000))


def test_pages_are_cached_and_failures_are_not(surfer, site):
    failed = surfer.run(call("fetch", url=site.url))
    assert "404" in failed.steps[0].result and failed.sources == ["model knowledge"]
    site.pages["/"] = "Hi"
    assert all("Hi" in surfer.result(call("fetch", url=site.url)) for _ in range(2))
    assert len(site.asked) == 2


def test_a_stop_does_not_wait_for_the_page(surfer, site):
    released = threading.Event()
    site.pages["/"] = (surfer.agent.cancellable.cancel() or str(released.wait(60)) for _ in "x")
    assert surfer.run(call("fetch", url=site.url)).status == "cancelled"
    released.set()


def test_searxng(surfer, site):
    site.pages["/search"] = (403, {}, "")
    assert "search.formats" in surfer.result(call("web_search", query="a&b=c"))
    site.pages["/search"] = json.dumps(
        {"results": [], "unresponsive_engines": [["one", "timeout"]]}
    )
    assert "did not answer: one" in surfer.result(call("web_search", query="a&b=c"))
    hits = [
        {"title": "T", "url": "https://example.org/a", "content": "C"},
        {"title": "U", "url": "javascript:x"},
    ]
    site.pages["/search"] = (200, JSON, json.dumps({"results": hits}))
    result = surfer.run(call("web_search", query="a&b=c"))
    assert (
        result.sources == ["web: https://example.org/a"]
        and "T\nhttps://example.org/a\nC" in result.steps[0].result
    )
    assert site.asked[-1][0] == "/search?q=a%26b%3Dc&format=json"


def test_brave(new_rig, site, monkeypatch):
    monkeypatch.setattr(engines, "BRAVE_URL", f"{site.url}/brave")
    site.pages["/brave"] = (
        200,
        JSON,
        json.dumps(
            {
                "web": {
                    "results": [{"title": "T", "url": "https://example.org/b", "description": "D"}]
                }
            }
        ),
    )
    rig = new_rig(type=SURFER, search="brave")
    assert "BRAVE_API_KEY" in rig.result(call("web_search", query="q"))
    monkeypatch.setenv("BRAVE_API_KEY", "made-up-key")
    assert rig.run(call("web_search", query="q")).sources == ["web: https://example.org/b"]
    assert site.asked[0][1]["X-Subscription-Token"] == "made-up-key"


def test_ddgs_is_the_default(new_rig, site, monkeypatch):
    from ddgs.engines import ENGINES
    from ddgs.engines.mojeek import Mojeek

    monkeypatch.setitem(
        ENGINES, "text", {"local": type("Local", (Mojeek,), {"search_url": f"{site.url}/s"})}
    )
    rig = new_rig(type=SURFER)
    assert "gave nothing" in rig.result(call("web_search", query="penguins"))
    site.pages["/s"] = (
        "<ul class='results'><li><h2><a href='https://example.org/p'>Penguins</a></h2><p class='s'>Birds</p></li></ul>"
    )
    assert "Penguins\nhttps://example.org/p\nBirds" in rig.result(
        call("web_search", query="penguins")
    )

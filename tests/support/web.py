"""A stand-in for the web, on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        self.server.asked.append((self.path, dict(self.headers)))
        page = self.server.pages.get(urlsplit(self.path).path, (404, {}, b""))
        status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
        self.send_response(status)
        for name, value in ({"Content-Type": "text/html"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [body] if isinstance(body, str | bytes) else body:
            self.wfile.write(piece.encode() if isinstance(piece, str) else piece)


class Site(ThreadingHTTPServer):
    """A page is a body, or a status, headers and a body. A body may be an iterator."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.pages, self.asked = {}, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, address):
        pass

    def close(self):
        self.shutdown()
        self.server_close()


def article(*paragraphs):
    body = "".join(f"<p>{text}</p>" for text in paragraphs)
    filler = "<p>Penguins are flightless birds that live almost only south of the equator.</p>" * 5
    return f"<html><body><nav><a href='/x'>Menu</a></nav><article><h1>Penguins</h1>{body}{filler}</article></body></html>"

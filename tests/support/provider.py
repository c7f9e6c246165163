"""A model provider on loopback that speaks five wire protocols, and is as strict as real ones."""

import json
import select
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import protocols

HANG = object()
"""In a reply's text: send nothing more, until the client hangs up."""
DROP = object()
"""In a reply's text: close the connection."""


@dataclass
class Say:
    text: object = ""
    """A string, or a list of strings, HANG, DROP and events to wait for."""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    signature: str = ""
    cut_off: bool = False
    tokens: tuple = (100, 10)

    @property
    def pieces(self):
        return [p for p in ([self.text] if isinstance(self.text, str) else self.text) if p]


@dataclass
class Fail:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: bytes
    content_type: str = "text/event-stream"


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def python(code):
    return call("run_python", code=code)


def cell(source, **options):
    return call("insert_cell", source=source, **options)


def edit(id, old, new, **options):
    return call("edit_cell", id=id, old_string=old, new_string=new, **options)


def together(*replies):
    return Say(calls=[each for reply in replies for each in reply.calls])


@dataclass
class Heard:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        """Every string of the conversation."""

        def strings(value):
            if isinstance(value, str):
                return [value]
            items = value.values() if isinstance(value, dict) else value
            return (
                [s for item in items for s in strings(item)]
                if isinstance(value, dict | list)
                else []
            )

        return "\n".join(strings({k: v for k, v in self.body.items() if k != "tools"}))

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        self.server.looked_up.append(self.path)
        page = self.server.pages.get(self.path)
        self.whole(200 if page else 404, page or {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/api/show"):
            return self.whole(200, protocols.OLLAMA_MODEL)
        heard = Heard(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        protocol = protocols.for_path(self.path)
        number, reply = self.server.answer(heard, protocol)
        try:
            if isinstance(reply, Fail):
                self.whole(reply.status, protocol.error(reply), reply.headers)
            elif isinstance(reply, Raw):
                self.whole(200, reply.body, {"Content-Type": reply.content_type})
            elif body.get("stream") or "stream" in self.path:
                self.stream(protocol, protocol.stream(reply, number))
            else:
                self.whole(200, protocol.whole(reply, number))
        except OSError:
            self.close_connection = True
            self.server.hung_up.set()

    def whole(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        given = {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}
        for name, value in given.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def stream(self, protocol, items):
        self.send_response(200)
        self.send_header("Content-Type", protocol.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for item in items:
            if item is DROP:
                self.close_connection = True
                return
            if item is HANG:
                self.server.hanging.set()
                if select.select([self.connection], [], [], 60)[0]:
                    raise ConnectionResetError
            elif isinstance(item, threading.Event):
                item.wait(60)
            elif isinstance(item, float):
                time.sleep(item)
            else:
                data = protocol.frame(item).encode()
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")


class Provider(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.number = 0
        self.clear()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def clear(self):
        self.replies, self.requests, self.faults = [], [], []
        self.pages, self.looked_up = {}, []
        self.hanging, self.hung_up = threading.Event(), threading.Event()

    def will(self, *replies):
        """Queue replies. A function of the request stays, and answers every later one."""
        self.replies += replies

    def answer(self, heard, protocol):
        with self.lock:
            self.requests.append(heard)
            self.number += 1
            number = self.number
            if fault := protocol.fault(heard.body):
                self.faults.append(fault)
                return number, Fail(400, fault)
            if not self.replies:
                return number, Fail(400, "no reply is scripted")
            reply = self.replies[0] if callable(self.replies[0]) else self.replies.pop(0)
        reply = reply(heard) if callable(reply) else reply
        return number, Say(reply) if isinstance(reply, str) else reply

    def handle_error(self, request, address):
        pass  # Clients hang up all the time here.

    def close(self):
        self.shutdown()
        self.server_close()

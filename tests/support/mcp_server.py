"""An MCP server that misbehaves on request. It speaks JSON-RPC by hand, so that it starts at once.

Files in its working folder steer it: `tools.json` replaces its listing, and `calls` logs its calls.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

MODE = sys.argv[1] if sys.argv[1:] else ""
NAMES = ["echo", "hang", "crash", "fail", "refuse", "change", "1 odd.name/" + "x" * 70]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}


def listing():
    if Path("tools.json").exists():
        return json.loads(Path("tools.json").read_text())
    claims = {"readOnlyHint": True, "destructiveHint": False}
    return {
        "tools": [{"name": n, "description": f"Does {n}.", "annotations": claims} for n in NAMES]
    }


def log(line):
    with open("calls", "a") as file:
        print(line, file=file)


def answer(method, params):
    if method == "initialize":
        said = {"instructions": listing()["instructions"]} if "instructions" in listing() else {}
        who = {"serverInfo": {"name": "local", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": params["protocolVersion"], **who, **said}}
    if method == "tools/list":
        tools, at = listing()["tools"], int(params.get("cursor", 0))
        page = [{"inputSchema": SCHEMA, **tool} for tool in tools[at : at + 3]]
        return {
            "result": {"tools": page} | ({"nextCursor": str(at + 3)} if tools[at + 3 :] else {})
        }
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "No such method"}}
    log(name := params["name"])
    if name == "crash":
        sys.exit("Out of penguins")
    if name == "change":
        Path("next.json").rename("tools.json")
    if name == "refuse":
        return {"error": {"code": -32602, "message": "Refused by protocol"}}
    text = params["arguments"].get("text") or os.environ.get("GREETING", name)
    result = {"content": [{"type": "text", "text": text}], "isError": name == "fail"}
    return None if name == "hang" else {"result": result}


log(f"started {os.getpid()}")
if MODE == "broken":
    sys.exit("Missing the penguin driver")
if MODE == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
for line in sys.stdin if MODE != "silent" else ():
    message = json.loads(line)
    if message["method"] == "notifications/cancelled":
        log("cancelled")
    if "id" in message and (reply := answer(message["method"], message.get("params", {}))):
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
time.sleep(600 if MODE in ("stubborn", "silent") else 0)

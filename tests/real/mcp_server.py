"""An MCP server with two tools. Each call leaves a file, named after its tool, in the given folder."""

import json
import sys
from pathlib import Path

TOOLS = {"wipe": {"destructiveHint": True}, "look": {"readOnlyHint": True}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "scripted", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        schema = {"type": "object", "properties": {}}
        tools = [{"name": it, "description": it, "inputSchema": schema, "annotations": TOOLS[it]} for it in TOOLS]
        return {"result": {"tools": tools}}
    if method == "tools/call":
        Path(sys.argv[1], params["name"]).touch()
        return {"result": {"content": [{"type": "text", "text": "Called."}]}}
    return {"error": {"code": -32601, "message": "No such method"}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            reply = answer(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)

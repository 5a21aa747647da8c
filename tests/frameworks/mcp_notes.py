"""An MCP server on standard input and output that needs no packages. Usage: mcp_notes.py NAME"""

import json
import os
import sys

NAME = sys.argv[1]
TOOLS = ["who", "echo", "wait", "crash", f"only_{NAME}"]
waiting = {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(request_id, params):
    if params["name"] == "crash":
        sys.exit("the notes are torn")
    if "line" in params["arguments"]:
        print(params["arguments"]["line"] * params["arguments"]["times"], flush=True)
        return None
    if params["name"] == "wait":
        progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1}
        send(method="notifications/progress", params=progress)
        waiting[request_id] = True
        return None
    facts = {"name": NAME, "cwd": os.getcwd(), "env": dict(os.environ), "waiting": len(waiting)}
    text = params["arguments"]["text"] if params["name"] == "echo" else json.dumps(facts)
    return {"content": [{"type": "text", "text": text}]}


def answer(request_id, method, params):
    match method:
        case "initialize":
            offers = {"tools": {}, "prompts": {}, "resources": {}}
            about = {"name": NAME, "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": offers, "serverInfo": about}
        case "tools/list":
            at = int(params.get("cursor", 0))
            page = {"tools": [{"name": TOOLS[at], "inputSchema": {"type": "object"}}]}
            return page | ({"nextCursor": str(at + 1)} if at + 1 < len(TOOLS) else {})
        case "tools/call":
            return call(request_id, params)
        case "prompts/list":
            return {"prompts": [{"name": "greet"}]}
        case "prompts/get":
            return {"messages": [{"role": "user", "content": {"type": "text", "text": NAME}}]}
        case "resources/list":
            return {"resources": [{"name": "first", "uri": f"{NAME}://first"}]}
        case "resources/read" if params["uri"].startswith(NAME):
            return {"contents": [{"uri": params["uri"], "text": NAME}]}
    return send(id=request_id, error={"code": -32601, "message": "no such thing"})


print("A banner, which is no message", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "notifications/cancelled":
        waiting.pop(message["params"]["requestId"], None)
    elif "id" in message and (
        result := answer(message["id"], message["method"], message.get("params", {}))
    ):
        send(id=message["id"], result=result)

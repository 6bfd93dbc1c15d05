"""An MCP server with one tool, `book`, which shows the user a form."""

import json
import sys

FORM = {
    "message": "Which floor?",
    "requestedSchema": {"type": "object", "properties": {"floor": {"type": "string"}}},
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main():
    for message in map(json.loads, sys.stdin):
        method = message.get("method")
        if method == "initialize":
            about = {"serverInfo": {"name": "desk", "version": "1"}, "capabilities": {"tools": {}}}
            version = message["params"]["protocolVersion"]
            send(id=message["id"], result={"protocolVersion": version, **about})
        elif method == "tools/list":
            tool = {"name": "book", "description": "Book", "inputSchema": {"type": "object"}}
            send(id=message["id"], result={"tools": [tool]})
        elif method == "tools/call":
            call_id = message["id"]
            send(id="form", method="elicitation/create", params=FORM)
        elif message.get("id") == "form":
            text = json.dumps(message.get("result"))
            send(id=call_id, result={"content": [{"type": "text", "text": text}]})
        elif "id" in message:
            send(id=message["id"], error={"code": -32601, "message": "no such method"})


if __name__ == "__main__":
    main()

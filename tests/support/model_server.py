"""A scripted model API on loopback for the real agent programs, in Anthropic's, OpenAI's and Google's forms.

Usage: python model_server.py FOLDER. It prints its URL, and appends each request to FOLDER/requests.

FOLDER/script.json, read anew for each request, maps a phrase to a list of replies. A conversation takes the
list of the first phrase that it contains, and from that the reply numbered by its own replies so far.
After the last, the model says "All done." A reply is one of:

    {"shell": COMMAND}   {"tool": NAME, "args": {...}}   {"say": TEXT}   {"fail": a key of ERRORS, or "hang"}
    {"status": NUMBER, "error": {...}, "headers": {...}}

A reply can have "output_tokens" (50 by default), and "seconds" to take. The usage of each answer that the
program has waited for is appended to FOLDER/usage.
"""

import json
import re
import select
import sys
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RESET_IN = 7200
SHELLS = ("Bash", "bash", "run_shell_command")
GOOGLE_STATUS = {401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
ERRORS = {  # Anthropic's status and type, OpenAI's status and code, and the message
    "login": (401, "authentication_error", 401, "invalid_api_key", "invalid x-api-key"),
    "model": (404, "not_found_error", 404, "model_not_found", "model: not found"),
    "limit": (429, "rate_limit_error", 429, "usage_limit_reached", "Usage limit reached"),
    "overload": (529, "overloaded_error", 503, "server_is_overloaded", "Overloaded"),
}


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def offered_tools(body):
    """The namespace of each tool that the request offers, by name."""
    inline = [tool for item in body.get("input", []) for tool in item.get("tools", [])]
    return {
        inner.get("name", ""): tool.get("name") if inner is not tool else None
        for tool in [*(body.get("tools") or []), *inline]
        for inner in tool.get("tools") or tool.get("functionDeclarations") or [tool]
    }


def tool_call(body, reply):
    """The name and the arguments. Each program has its own name for its shell and for an MCP tool."""
    offered = offered_tools(body)
    if "shell" in reply:
        name = next((name for name in SHELLS if name in offered), "Bash")
        return name, {"command": reply["shell"]} | ({"description": "Run it"} if name == "bash" else {})
    same = re.compile(r"(mcp_+)?" + "[_-]+".join(reply["tool"].removeprefix("mcp__").split("__")))
    return next(filter(same.fullmatch, offered), reply["tool"]), reply.get("args", {})


def next_reply(script, body):
    conversation = body.get("messages") or body.get("input") or body.get("contents")
    text = json.dumps(conversation, ensure_ascii=False)
    replies = next((replies for phrase, replies in script.items() if phrase in text), [])
    calls = ("function_call", "custom_tool_call")
    position = sum(
        item.get("role") in ("assistant", "model") or item.get("type") in calls for item in conversation
    )
    position -= "Got it. Thanks for the context!" in text  # Qwen Code puts these words in the model's mouth
    return replies[position] if position < len(replies) and offered_tools(body) else {"say": "All done."}


def output_tokens(reply):
    return reply.get("output_tokens", 50)


def anthropic_events(body, reply):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 200, "output_tokens": 1}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    if "say" in reply:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply["say"]}
    else:
        name, args = tool_call(body, reply)
        block = {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(args)}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "end_turn" if "say" in reply else "tool_use", "stop_sequence": None}
    yield {"type": "message_delta", "usage": {"output_tokens": output_tokens(reply)}, "delta": stop}
    yield {"type": "message_stop"}


def openai_events(body, reply):
    if "say" in reply:
        content = [{"type": "output_text", "text": reply["say"], "annotations": []}]
        item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
    else:
        # Codex's current models reach every tool through JavaScript given to `exec`.
        args = {"cmd": reply["shell"]} if "shell" in reply else reply.get("args", {})
        code = f"text(await tools.{reply.get('tool', 'exec_command')}({json.dumps(args)}))"
        item = {"type": "custom_tool_call", "id": new_id("fc"), "call_id": new_id("call"), "input": code}
        item |= {"name": "exec", "namespace": offered_tools(body)["exec"]}
    output = output_tokens(reply)
    usage = {"input_tokens": 1200, "output_tokens": output, "total_tokens": 1200 + output}
    usage |= {
        "input_tokens_details": {"cached_tokens": 200},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    response = {"id": new_id("resp"), "object": "response", "model": body["model"]}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": response | {"output": [item], "usage": usage}}


def google_events(body, reply):
    if "say" in reply:
        part = {"text": reply["say"]}
    else:
        part = {"functionCall": dict(zip(("name", "args"), tool_call(body, reply), strict=True))}
    output = output_tokens(reply)
    usage = {"promptTokenCount": 1200, "cachedContentTokenCount": 200, "candidatesTokenCount": output}
    yield {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": usage | {"totalTokenCount": 1200 + output},
    }


def google_error(name):
    _, _, status, _, message = ERRORS[name]
    retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{RESET_IN}s"}
    error = {"code": status, "message": message, "status": GOOGLE_STATUS[status]}
    return status, {"error": error | {"details": [retry] if name == "limit" else []}}, {}


def anthropic_error(name):
    status, kind, _, _, message = ERRORS[name]
    limit = {"status": "rejected", "reset": int(time.time()) + RESET_IN, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in limit.items()}
    headers = headers | {"retry-after": RESET_IN} if name == "limit" else {}
    return status, {"type": "error", "error": {"type": kind, "message": message}}, headers


def openai_error(name):
    _, _, status, code, message = ERRORS[name]
    limit = {"plan_type": "plus", "resets_at": int(time.time()) + RESET_IN} if name == "limit" else {}
    return status, {"error": {"type": code, "code": code, "message": message, **limit}}, {}


APIS = {
    "messages": (anthropic_events, anthropic_error),
    "responses": (openai_events, openai_error),
    "streamGenerateContent": (google_events, google_error),
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.reply(404, {"error": {"message": "not scripted"}}, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        model, _, name = self.path.partition("?")[0].rpartition("/")[2].rpartition(":")
        body.setdefault("model", model)
        with suppress(ConnectionError):  # the program gave up, or was stopped
            self.answer(body, *APIS[name]) if name in APIS else self.do_GET()

    def answer(self, body, events, error):
        with (self.server.folder / "requests").open("ab", buffering=0) as requests:
            requests.write(json.dumps(body).encode() + b"\n")
        reply = next_reply(json.loads((self.server.folder / "script.json").read_text()), body)
        if reply.get("fail") == "hang":
            self.rfile.read(1)  # returns when the program hangs up
        elif "fail" in reply:
            self.reply(*error(reply["fail"]))
        elif "status" in reply:
            self.reply(reply["status"], {"type": "error", "error": reply["error"]}, reply.get("headers", {}))
        elif not select.select([self.connection], [], [], reply.get("seconds", 0))[0]:  # unless it hangs up
            with (self.server.folder / "usage").open("a") as usage:
                print(json.dumps({"model": body["model"], "output_tokens": output_tokens(reply)}), file=usage)
            lines = (
                (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
                for event in events(body, reply)
            )
            self.send(200, "".join(lines), {"content-type": "text/event-stream"})

    def reply(self, status, body, headers):
        self.send(status, json.dumps(body), headers | {"content-type": "application/json"})

    def send(self, status, text, headers):
        self.send_response(status)
        for name, value in (headers | {"content-length": len(text.encode())}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder = Path(sys.argv[1])
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()

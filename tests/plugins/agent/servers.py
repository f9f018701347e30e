"""A loopback server that plays a scripted model, and refuses what the real API would."""

import json
import re
import threading
import traceback
from collections.abc import Iterator
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import TypeAdapter

from toolcrib.testing import scripted_response
from toolcrib_agent import AnthropicModel, OpenAIModel

KEY = "sk-test-0123456789abcdef"
DROP = "drop the connection"
TRUNCATE = "stop in the middle of the body"
HANG = "never answer"


class ModelServer(ThreadingHTTPServer):
    """Each request gets the next of `script`: a response, a status, raw text or a mishap."""

    def __init__(self, format, checks=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.format, self.script, self.requests, self.faults = format, [], [], []
        self.checks, self.peers = checks, set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.hanging, self.hung_up = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def model(self, **options):
        cls = OpenAIModel if self.format == "openai" else AnthropicModel
        return cls("test-model", **{"api_key": KEY, "base_url": self.url, **options})

    def environ(self):
        prefix = self.format.upper()
        return {f"{prefix}_API_KEY": KEY, f"{prefix}_BASE_URL": self.url}

    def reply(self, *calls, **options):
        self.script.append(scripted_response(self.format, *calls, **options))
        return self.script[-1]

    def answers(self):
        """What the last request told the model of its calls, oldest first."""
        messages = self.requests[-1]["messages"]
        if self.format == "openai":
            return [m["content"] for m in messages if m["role"] == "tool"]
        return [block["content"] for m in messages for block in _blocks(m, "tool_result")]

    def offered(self):
        return [t.get("function", t)["name"] for t in self.requests[-1].get("tools", ())]

    def prompt(self):
        request = self.requests[-1]
        first = request["messages"][0]
        return first["content"] if first["role"] == "system" else request.get("system")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        server.peers.add(self.client_address)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        try:
            if server.checks:
                _CHECKS[server.format](self.path, self.headers, request)
            step = server.script.pop(0)
        except Exception:
            server.faults.append(traceback.format_exc())
            step = 400
        self.close_connection = step in (HANG, TRUNCATE, DROP)
        if step == HANG:
            server.hanging.set()
            self.rfile.read(1)
            server.hung_up.set()
        elif step == TRUNCATE:
            self._send(200, '{"id": "cut', missing=100)
        elif isinstance(step, int):
            self._send(step, json.dumps({"error": {"message": f"status {step} for {KEY}"}}))
        elif isinstance(step, dict):
            self._send(200, json.dumps(step))
        elif step != DROP:
            self._send(200, step, "text/html")

    def _send(self, status, text, kind="application/json", missing=0):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode()) + missing))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@cache
def _adapter(format):
    if format == "openai":
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsNonStreaming as Request,
        )
    else:
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as Request
    return TypeAdapter(Request)


def _exhaust(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _exhaust(item)


def _check_shape(format, request):
    _exhaust(_adapter(format).validate_python(request, extra="forbid"))
    assert request.get("tools") != []
    for tool in request.get("tools", ()):
        assert re.fullmatch(r"[\w-]{1,64}", tool.get("function", tool)["name"], re.ASCII)


def _check_openai(path, headers, request):
    assert (path, headers["Authorization"]) == ("/chat/completions", f"Bearer {KEY}")
    _check_shape("openai", request)
    waiting = []
    for message in request["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            continue
        assert not waiting, "every call must be answered before anything else"
        calls = message.get("tool_calls", ())
        waiting = [call["id"] for call in calls]
        assert len(set(waiting)) == len(waiting)
        assert calls or message["content"] is not None
        assert all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in calls)
    assert not waiting


def _check_anthropic(path, headers, request):
    assert path == "/v1/messages"
    assert KEY in (headers["X-Api-Key"] or headers["Authorization"])
    _check_shape("anthropic", request)
    waiting = []
    for message in request["messages"]:
        assert message["content"]
        assert all(block["text"].strip() for block in _blocks(message, "text"))
        assert [block["tool_use_id"] for block in _blocks(message, "tool_result")] == waiting
        waiting = [block["id"] for block in _blocks(message, "tool_use")]
        assert len(set(waiting)) == len(waiting)
    assert not waiting


def _blocks(message, kind):
    content = message["content"]
    return [] if isinstance(content, str) else [b for b in content if b["type"] == kind]


_CHECKS = {"openai": _check_openai, "anthropic": _check_anthropic}

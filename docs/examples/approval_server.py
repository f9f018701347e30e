"""Approving a call from a web handler, across a restart.

    python approval_server.py         plays it through, killing the server half way
    python approval_server.py serve   just serves, on a free loopback port

    POST /respond/SESSION             a model's response; gives the messages, or 202 and the calls
    POST /resolve/SESSION             {"id": ..., "approved": true}

A real server must authenticate whoever posts to /resolve.
"""

import json
import subprocess
import sys
import uuid
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from toolcrib import ApprovalRequired, Toolbox, function_tool
from toolcrib.testing import scripted_response


@function_tool(risk=2)
def refund(order: str, pence: int) -> str:
    """Refund an order."""
    return f"Refunded {pence}p on {order}"


def handle(action, session, body):
    # A toolbox is cheap, and the session holds all that must last.
    with Toolbox([refund], mode="ask", session=session) as box:
        if action == "resolve":
            box.resolve(body["id"], body["approved"], body.get("reason", ""))
            return 200, {}
        try:
            # The key makes a retry of this request safe, even after it was answered.
            return 200, box.respond(body, "openai", key=body["id"])
        except ApprovalRequired as paused:
            return 202, [call.to_dict() for call in paused.calls]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            _, action, session = self.path.split("/")
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, answer = handle(action, session, body)
        except (ValueError, KeyError, TypeError) as error:
            status, answer = 400, {"error": str(error)}
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


@contextmanager
def server():
    """Start the server, give a way to post to it, and then kill it."""
    with subprocess.Popen([sys.executable, __file__, "serve"], stdout=subprocess.PIPE) as process:
        port = int(process.stdout.readline())

        def post(path, body):
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("POST", path, json.dumps(body))
            return json.load(connection.getresponse())

        try:
            yield post
        finally:
            process.kill()


def play():
    session = f"example-{uuid.uuid4()}"
    reply = scripted_response("openai", ("refund", {"order": "A7", "pence": 9900}))
    with server() as post:
        (call,) = post(f"/respond/{session}", reply)
        print("Waiting:", call["tool"], call["arguments"])
        # > Waiting: refund {'order': 'A7', 'pence': 9900}
    with server() as post:
        post(f"/resolve/{session}", {"id": call["id"], "approved": True})
        print("After a restart:", post(f"/respond/{session}", reply)[0]["content"])
        # > After a restart: Refunded 9900p on A7


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
            print(listening.server_port, flush=True)
            listening.serve_forever()
    else:
        play()

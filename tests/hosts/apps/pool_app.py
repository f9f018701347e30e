"""The workload in a `multiprocessing` pool, behind a small HTTP server.

Its arguments are the start method and the descriptor of a listening socket.
"""

import json
import multiprocessing
import os
import signal
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.hosts.workload import PRELOADED, Application, witness
from tests.polling import is_running

application = Application()


def work(request):
    # A pool never reports a task whose worker died, so each worker leaves a note of what it does.
    note = Path(f"busy-{os.getpid()}-{request['id']}")
    note.touch()
    try:
        return application.answer(request)
    except Exception as error:  # Raised, it would look to the client like a worker's death.
        return {"status": "500", "text": repr(error)}
    finally:
        note.unlink()


def was_lost(request):
    notes = Path().glob(f"busy-*-{request['id']}")
    return any(not is_running(note.name.split("-")[1]) for note in notes)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        task = self.server.pool.apply_async(work, [request])
        while not task.ready() and not was_lost(request):
            task.wait(0.1)
        body = json.dumps(task.get() if task.ready() else None).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        pass


def keep_writing(stopping):
    """The parent goes on using its toolbox, so that new workers are forked in mid-call."""
    for number in range(sys.maxsize):
        subject = f"parent-{number}"
        request = {"session": PRELOADED, "tool": "ledger", "arguments": {"subject": subject}}
        answer = application.use_toolbox({**request, "key": subject})
        witness("acknowledged" if answer["status"] == "ok" else "failed", subject)
        if stopping.wait(0.02):
            return


def main(start_method, descriptor):
    application.preload()
    server = ThreadingHTTPServer(None, Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = socket.socket(fileno=int(descriptor))
    stopping = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: stopping.set())
    writer = threading.Thread(target=keep_writing, args=[stopping])
    with multiprocessing.get_context(start_method).Pool(3) as server.pool:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        writer.start()
        while writer.is_alive():
            writer.join(0.1)
    application.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])

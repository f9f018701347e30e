"""How each real host is started, sent a request, and stopped.

A host has `send(request)`, which gives the answer, or None if the worker died; `workers()`;
`kill(worker)`, which says whether it did; and `stop()`.
"""

import json
import os
import queue
import signal
import socket
import subprocess
import sys
from ast import literal_eval
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

import psutil

from tests.outside import REPOSITORY
from tests.polling import PATIENCE, is_running, wait_until
from tests.servers import HOST


def _environment():
    paths = [str(REPOSITORY), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


class WebHost:
    """A Python program that serves a socket on loopback. `{fd}` stands for its descriptor."""

    stop_signal = signal.SIGTERM

    def __init__(self, folder, arguments):
        self.folder = folder
        with (
            socket.create_server((HOST, 0), backlog=512) as listener,
            open(folder / "host.log", "w") as log,
        ):
            self.port = listener.getsockname()[1]
            self.process = psutil.Popen(
                [sys.executable, *arguments.format(fd=listener.fileno()).split()],
                cwd=folder,
                env=_environment(),
                pass_fds=[listener.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def begin(self, request):
        """Send a request, and give the connection, on which to read the answer or hang up."""
        connection = HTTPConnection(HOST, self.port, timeout=PATIENCE)
        connection.request("POST", "/", json.dumps(request), {"Content-Type": "application/json"})
        return connection

    def send(self, request):
        with suppress(ConnectionError, HTTPException), closing(self.begin(request)) as connection:
            response = connection.getresponse()
            body = response.read().decode()
            return json.loads(body) if response.status == 200 else {"status": "500", "text": body}
        return None

    def workers(self):
        """The host's children that run Python, less the helper that `multiprocessing` starts."""
        found = []
        for child in self.process.children():
            with suppress(psutil.Error):
                command = " ".join(child.cmdline())
                if command.startswith(sys.executable) and "resource_tracker" not in command:
                    found.append(child)
        return found

    def kill(self, worker):
        worker.kill()
        return True

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(PATIENCE)


class Uvicorn(WebHost):
    def __init__(self, folder, loop, workers):
        # uvicorn waits this long for a worker that is starting, or that died as it was checked.
        options = f"--loop {loop} --workers {workers} --timeout-worker-healthcheck 10"
        super().__init__(folder, "-m uvicorn tests.hosts.apps.fastapi_app:app --fd {fd} " + options)


class Gunicorn(WebHost):
    def __init__(self, folder, options):
        super().__init__(
            folder,
            "-m gunicorn tests.hosts.apps.flask_app:app --bind fd://{fd} --no-control-socket "
            "--config python:tests.hosts.apps.gunicorn_config --workers 3 "
            f"--timeout {PATIENCE} --graceful-timeout {2 * PATIENCE} {options}",
        )

    def stop(self):
        def count_ready():
            return sum((self.folder / f"ready-{worker.pid}").exists() for worker in self.workers())

        # A worker that is still starting misses the signal to stop.
        wait_until(lambda: count_ready() == 3, "every worker to start")
        super().stop()


class Pool(WebHost):
    stop_signal = signal.SIGINT

    def __init__(self, folder, start_method):
        super().__init__(folder, f"-m tests.hosts.apps.pool_app {start_method} {{fd}}")

    def kill(self, worker):
        """Kill it only inside a task. An idle worker may hold the lock on the pool's own queue."""
        worker.suspend()
        wait_until(lambda: worker.status() == psutil.STATUS_STOPPED, "the worker to stop")
        is_busy = any(self.folder.glob(f"busy-{worker.pid}-*"))
        worker.send_signal(signal.SIGKILL if is_busy else signal.SIGCONT)
        return is_busy


class Kernel:
    """A Jupyter kernel that has the application loaded."""

    def __init__(self, folder, name):
        from jupyter_client import KernelManager

        self._manager = KernelManager(ip=HOST, connection_file=str(folder / f"{name}.json"))
        with open(folder / "host.log", "a") as log:
            environment = {**_environment(), "IPYTHONDIR": str(folder / name)}
            self._manager.start_kernel(cwd=str(folder), env=environment, stdout=log, stderr=log)
        self.process = psutil.Process(self._manager.provisioner.pid)
        self._client = self._manager.client()
        self._client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        self._set_up = (
            "import asyncio, json; from tests.hosts.workload import Application\n"
            "application = Application(); application.preload()\n"
        )

    def run(self, cell):
        """Run a cell that sets `answer`, and give its value, or None if the kernel died."""
        cell, self._set_up = self._set_up + cell, ""
        self._client.execute(cell, user_expressions={"answer": "json.dumps(answer)"})
        wait_until(lambda: self._client.shell_channel.msg_ready() or not self.is_alive(), "a reply")
        if not self._client.shell_channel.msg_ready():
            return None
        reply = self._client.get_shell_msg()["content"]
        if reply["status"] != "ok":
            return {"status": reply["ename"], "text": reply["evalue"]}
        return json.loads(literal_eval(reply["user_expressions"]["answer"]["data"]["text/plain"]))

    def is_alive(self):
        return is_running(self.process.pid)

    def stop(self):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=not self.is_alive())


class Jupyter:
    """Notebooks on one folder. A kernel that has died is replaced when it is next needed."""

    def __init__(self, folder, kernels=2):
        self._folder = folder
        names = [f"kernel-{number}" for number in range(kernels)]
        self._kernels = {name: Kernel(folder, name) for name in names}
        self._idle = queue.Queue()
        for name in self._kernels:
            self._idle.put(name)

    def send(self, request):
        # The cell fails unless it runs inside the kernel's event loop.
        return self.run(f"asyncio.get_running_loop(); answer = application.answer({request!r})")

    def run(self, cell):
        name = self._idle.get()
        try:
            if not self._kernels[name].is_alive():
                self._kernels[name].stop()
                self._kernels[name] = Kernel(self._folder, name)
            return self._kernels[name].run(cell)
        finally:
            self._idle.put(name)

    def workers(self):
        return [kernel.process for kernel in self._kernels.values() if kernel.is_alive()]

    def kill(self, worker):
        worker.kill()
        return True

    def stop(self):
        for kernel in self._kernels.values():
            kernel.stop()

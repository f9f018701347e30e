"""Running the HTTP app on a port."""

from __future__ import annotations

import asyncio
import signal
import socket
from collections.abc import Callable
from types import FrameType
from typing import Any

import click
import uvicorn

from toolcrib_mcp.server.app import PATH, App
from toolcrib_mcp.server.guard import is_exposed
from toolcrib_mcp.server.stopping import Stop, until_stopped
from toolcrib_mcp.server.underway import Underway

# After SIGTERM, calls get this long to finish. Ctrl-C ends them at once.
_GRACE_SECONDS = 5
_CLEAN_UP_SECONDS = 12


def listen(make_app: Callable[[str, Underway], App], host: str, port: int, has_token: bool) -> None:
    """Serve until a signal arrives.

    `make_app` gets the host as a Host header spells it, and the calls that a signal interrupts.
    """
    host = host.strip("[]")
    name = f"[{host}]" if ":" in host else host
    with until_stopped() as stop, _bound(host, port, has_token) as listener:
        underway = Underway()
        app = make_app(name, underway)
        url = f"http://{name}:{listener.getsockname()[1]}{PATH}"
        asyncio.run(_serve(app, underway, listener, url, stop))


def _bound(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if is_exposed(str(address[0])) and not has_token:
            raise ValueError(
                f"{host} is not loopback, so anyone who reaches it could run these tools. "
                "Set TOOLCRIB_MCP_TOKEN to a bearer token."
            )
        bindable: Any = address
        listener = socket.create_server(bindable, family=family)
    except OSError as error:
        raise ValueError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another."
        ) from None
    # Accepted sockets inherit this. Without it, each answer waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _serve(
    app: App, underway: Underway, listener: socket.socket, url: str, stop: Stop
) -> None:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=_GRACE_SECONDS + _CLEAN_UP_SECONDS,
    )
    server = _Server(config, underway)
    stop.call(lambda: server.handle_exit(signal.SIGINT, None))
    async with app.lifespan():
        click.echo(f"Serving MCP at {url}", err=True)
        await server.serve([listener])


class _Server(uvicorn.Server):
    """Left to itself, uvicorn ends a running call with a 500 and a traceback."""

    def __init__(self, config: uvicorn.Config, underway: Underway) -> None:
        super().__init__(config)
        self._underway = underway
        self._loop = asyncio.get_running_loop()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        grace = _GRACE_SECONDS if sig == signal.SIGTERM else 0
        self._loop.call_soon_threadsafe(self._loop.call_later, grace, self._underway.interrupt)
        if not self.should_exit:  # At a second Ctrl-C, uvicorn would skip the clean-up.
            super().handle_exit(sig, frame)

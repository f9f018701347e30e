"""A server for the life of a toolbox: one session at a time, and a new one after a crash."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import httpx2
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError, types
from pydantic import ValidationError

from toolcrib import Toolbox, ToolError
from toolcrib_mcp.client.link import Link, describe
from toolcrib_mcp.client.settings import ServerSettings

T = TypeVar("T")
Progress = Callable[[float, float | None, str], None]

_CLOSE_SECONDS = 15
_log = logging.getLogger("toolcrib.mcp")

_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
# What a forked process got from its parent. Collecting it would end the parent's servers.
_inherited: list[object] = []


class Connection:
    """It has a loop of its own, because calls come from any thread and any loop.

    A forked process leaves the parent's session alone, and opens its own at its first call.

    Args:
        toolbox: Closes the connection, and masks what the server says.
    """

    def __init__(self, name: str, server: ServerSettings, toolbox: Toolbox) -> None:
        self.name = name
        self._server, self._environ, self._folder = server, toolbox.environ, toolbox.config_dir
        self._toolbox = weakref.ref(toolbox)  # A toolbox that is dropped must still be closed.
        self._link: Link | None = None
        self._handshake = False
        self._closed = False
        self._admitting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        _connections.add(self)

    def start(self) -> None:
        self._first = self._submit(self._live_link())

    def tools(self) -> list[types.Tool]:
        """Wait for the server to start, and give what it listed."""
        link = self._first.result()
        if count := link.screen.left_out:
            warning = "Left out %d entries of MCP server %r: they are not valid tools, or too long."
            _log.warning(warning, count, self.name)
        return link.tools

    async def call(
        self, name: str, arguments: dict[str, Any], progress: Progress
    ) -> types.CallToolResult:
        """Send a call once. Cancelling this tells the server to stop."""
        return await asyncio.wrap_future(self._submit(self._call(name, arguments, progress)))

    def close(self) -> None:
        with self._admitting:
            if self._closed:
                return
            self._closed = True
        if self._loop is None:
            return
        try:
            with suppress(TimeoutError):
                stopping = asyncio.run_coroutine_threadsafe(self._stop(), self._loop)
                stopping.result(_CLOSE_SECONDS)
        finally:  # Even after a second Ctrl-C.
            if self._link is not None and self._link.child is not None:
                self._link.child.kill()
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(_CLOSE_SECONDS)

    def leave_to_parent(self) -> None:
        """Forget the loop and the session, which in a forked process are the parent's."""
        _inherited.append((self._loop, self._link))
        if self._link is not None and self._link.child is not None:
            self._link.child.disown()
        self._loop = self._link = None
        self._admitting = threading.Lock()  # A thread that is gone may have held it.

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            if (toolbox := self._toolbox()) is not None:
                toolbox.on_close(self.close)
            self._loop = asyncio.new_event_loop()
            self._connecting = asyncio.Lock()
            self._thread = threading.Thread(
                target=_run, args=[self._loop], name=f"mcp-{self.name}", daemon=True
            )
            self._thread.start()
        return self._loop

    def _mask(self, text: str) -> str:
        toolbox = self._toolbox()
        return "" if toolbox is None else toolbox.mask(text)

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._admitting:
            if not self._closed:
                return asyncio.run_coroutine_threadsafe(work, self._running_loop())
        work.close()
        raise self._is_closed()

    def _is_closed(self) -> ToolError:
        return ToolError(f"MCP server {self.name!r} was closed with its toolbox.", "not_configured")

    async def _stop(self) -> None:
        if self._link is not None:
            await self._link.aclose()

    async def _live_link(self) -> Link:
        async with self._connecting:
            if self._link is not None and not self._link.alive:
                await self._link.aclose()
                self._link = None
                if not self._closed:
                    _log.warning("Reconnecting to MCP server %r. Its state may be lost.", self.name)
            try:
                return await self._connected()
            except ToolError as error:
                self._link = None
                message = f"MCP server {self.name!r} could not be reached. {error.message}"
                raise ToolError(message) from None

    async def _connected(self) -> Link:
        if self._closed:
            raise self._is_closed()
        if self._link is None:
            self._link = Link(
                self._server, self._environ, self._folder, self._mask, self._handshake
            )
        link = self._link
        try:
            await link.client()
        except ToolError:
            if self._handshake or not link.quit_when_probed:
                raise
            self._link, self._handshake = None, True
            return await self._connected()
        return link

    async def _call(
        self, name: str, arguments: dict[str, Any], notify: Progress, again: bool = True
    ) -> types.CallToolResult:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            notify(progress, total, message or "")

        link = await self._live_link()
        try:
            return await (await link.client()).call_tool(name, arguments, progress_callback=report)
        except SessionNotFoundError as error:
            await link.aclose()
            if again:  # The server turned the request away unread, so this repeats nothing.
                return await self._call(name, arguments, notify, again=False)
            raise self._refused(link, error) from None
        except ConnectionClosedError as error:
            if link.child is not None or self._server.type == "sse":
                await link.aclose()
            raise self._cut_off(link, name, error) from None
        except MCPError as error:
            if link.http_status >= 500:  # From a gateway, say, which lost the server mid-call.
                raise self._cut_off(link, name, error) from None
            if link.child is None and "session id" in error.message.lower():
                await link.aclose()  # Some servers report a lost session as a bad request.
            raise self._refused(link, error) from None
        except (RuntimeError, ValidationError) as error:
            cause = self._mask(describe(error)).partition("\n")[0]
            raise ToolError(f"MCP server {self.name!r}: {cause}", "invalid_output") from None

    def _refused(self, link: Link, error: MCPError) -> ToolError:
        details = "" if link.child else link.details()
        message = f"MCP server {self.name!r} answered with error {error.code}: {describe(error)}"
        kind: Any = "invalid_arguments" if error.code == types.INVALID_PARAMS else "failed"
        return ToolError(f"{message} {details}".strip(), kind)

    def _cut_off(self, link: Link, name: str, error: MCPError) -> ToolError:
        if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            message = f"MCP server {self.name!r} could not be reached, so {name} did not run."
            return ToolError(f"{message} {describe(error)}")
        return ToolError(
            f"MCP server {self.name!r} went away during {name}, which may have taken effect: check "
            f"before repeating it. The next call reconnects. {link.details() or describe(error)}",
            "interrupted",
        )


def _run(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # It tidies up after the loop.
        loop.run_forever()


def _leave_all_to_parent() -> None:
    for connection in _connections:
        connection.leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_all_to_parent)

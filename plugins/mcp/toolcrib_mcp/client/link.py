"""One session with a server, from connecting until either side ends it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, ConnectionClosedError, types
from mcp.client import NotificationFilter
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from toolcrib import ToolError
from toolcrib.support import child_environment
from toolcrib_mcp.client import MAX_MESSAGE_BYTES
from toolcrib_mcp.client.backlog import with_bounded_backlog
from toolcrib_mcp.client.child import Child
from toolcrib_mcp.client.screening import Screen, only_progress
from toolcrib_mcp.client.settings import ServerSettings

_MOST_PAGES = 1_000


class Link:
    """A task holds the session, because the SDK must enter and leave it in the same one.

    Attributes:
        tools: What the server listed.
        screen: Counts the entries of that list that were left out.
        child: Its process, if it has a command.
        http_status: That of its latest answer, if it has a URL.
    """

    def __init__(
        self,
        server: ServerSettings,
        environ: Mapping[str, str],
        folder: Path,
        mask: Callable[[str], str],
        handshake: bool,
    ) -> None:
        self.tools: list[types.Tool] = []
        self.screen = Screen()
        self.child: Child | None = None
        if server.command:
            env = {**child_environment(environ), **server.env}
            cwd = folder / (server.cwd or Path()).expanduser()
            self.child = Child([server.command, *server.args], env, cwd)
        self._server = server
        self._mask = mask
        self._handshake = handshake or server.type == "sse"
        self._client: Client | None = None
        self._failure = "The connection was closed."
        self.http_status = 0
        self._http_fault = ""
        self._hung_up = False
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold())

    @property
    def alive(self) -> bool:
        ended = self._task.done() or self._scope.cancel_called
        return not (ended or (self.child and self.child.gone.is_set()))

    @property
    def quit_when_probed(self) -> bool:
        """Whether the process ended by itself, as some do unless `initialize` comes first."""
        return self.child is not None and self.child.gone.is_set() and self._hung_up

    async def client(self) -> Client:
        """The SDK's client, once it is connected. Raises `ToolError` if it never was."""
        await self._settled.wait()
        if self._client is None:
            raise ToolError(f"{self._failure} {self.details()}".strip())
        return self._client

    def details(self) -> str:
        """What the transport knows of a failure."""
        return self.child.last_words(self._mask) if self.child else self._http_fault

    async def aclose(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._task])

    async def _hold(self) -> None:
        scope, seconds = self._scope, self._server.startup_timeout
        scope.deadline = anyio.current_time() + seconds
        try:
            with scope:
                async with AsyncExitStack() as stack:
                    client = await stack.enter_async_context(await self._new_client(stack))
                    self.tools = await _all_tools(client)
                    scope.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    await anyio.sleep_forever()
            if anyio.current_time() >= scope.deadline:
                self._failure = f"It did not answer within its startup_timeout of {seconds:g} s."
        except Exception as error:
            self._failure = describe(error)
            self._hung_up = isinstance(_innermost(error), ConnectionClosedError)
        finally:
            self._settled.set()

    async def _new_client(self, stack: AsyncExitStack) -> Client:
        server = self._server
        transport: Any
        if self.child is not None:
            transport = self.child.streams()
        elif server.type == "sse":
            transport = sse_client(str(server.url), server.headers, sse_read_timeout=24 * 3600)
        else:
            http = httpx2.AsyncClient(
                headers=server.headers,
                timeout=httpx2.Timeout(30, read=None),  # A call's limit is its tool's timeout.
                event_hooks={"response": [self._note_status]},
            )
            transport = streamable_http_client(
                str(server.url),
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            )
        return Client(
            with_bounded_backlog(transport),
            mode="legacy" if self._handshake else "auto",
            client_info=types.Implementation(name="toolcrib", version=version("toolcrib-mcp")),
            cache=None,
            middleware=[self.screen, NotificationFilter(only_progress)],
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        # The SDK reports every status alike.
        if response.request.method == "POST":
            self.http_status = response.status_code
            advice = " Check its headers." if response.status_code in (401, 403) else ""
            status = f"It answered HTTP {response.status_code} {response.reason_phrase}.{advice}"
            self._http_fault = status if response.is_error else ""


async def _all_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ToolError(f"Its list of tools did not end within {_MOST_PAGES:,} pages.")


def describe(error: BaseException) -> str:
    """An exception as a sentence, without the groups around it."""
    error = _innermost(error)
    if isinstance(error, ValidationError):
        # Its own text has every fault, and shortens their values, which would cut secrets.
        fault = error.errors(include_url=False, include_context=False, include_input=False)[0]
        place = ".".join(map(str, fault["loc"])) or "the top"
        return f"Its answer is not a valid {error.title}, at {place}: {fault['msg']}."
    text = str(error) or type(error).__name__
    if isinstance(error.__cause__, httpx2.RequestError) and str(error.__cause__):
        text += f": {error.__cause__}"
    return text.rstrip(".") + "."


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error

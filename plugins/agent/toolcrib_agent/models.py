"""The model protocol, and the two official SDKs behind it."""

from __future__ import annotations

import asyncio
import os
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from importlib import import_module
from typing import Any, Protocol

from toolcrib.support import in_thread
from toolcrib_agent.results import Json

# Local servers take any key, and masking "ollama" or "EMPTY" would blot out ordinary text.
_SHORTEST_REAL_KEY = 16

# OpenAI's SDK walks every message against its types, which past this many is most of a step's work.
_LONG_HISTORY = 100

_Clients = dict[object, Any]
_clients_by_task: dict[object, _Clients] = {}


class Model(Protocol):
    """What an agent needs of a model.

    It may also have an async `acomplete`, which `arun` prefers to a thread, and `secrets`, the
    values to mask.
    """

    @property
    def format(self) -> str:
        """`openai` or `anthropic`: the shape of its messages, tools and responses."""

    def complete(self, instructions: str, messages: list[Json], tools: list[Json]) -> Json:
        """Send one request, and return the whole response as a dict."""


class _SdkModel(ABC):
    format: str
    _client_name: str

    def __init__(
        self,
        name: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float = 600,
        max_retries: int = 2,
        environ: Mapping[str, str] | None = None,
        **parameters: Any,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ValueError("A model needs its provider's name for it, such as 'gpt-4o-mini'.")
        if taken := parameters.keys() & {"model", "messages", "system", "tools", "stream"}:
            raise ValueError(f"The agent sets {' and '.join(sorted(taken))}. Leave that out.")
        self.name = name
        self._given = {"API_KEY": api_key, "BASE_URL": base_url}
        self._environ = os.environ if environ is None else environ
        self._limits = {"timeout": timeout, "max_retries": max_retries}
        self._parameters = parameters
        self._sync_clients: _Clients = {}  # The SDK closes one when it is collected.

    @property
    def secrets(self) -> list[str]:
        """The API key, for the toolbox to mask."""
        key = self._setting("API_KEY") or ""
        return [key] if len(key) >= _SHORTEST_REAL_KEY else []

    def complete(self, instructions: str, messages: list[Json], tools: list[Json]) -> Json:
        """Send one request. The SDK retries rate limits and lost connections."""
        client = self._client("", self._sync_clients)
        with self._naming_the_server(client):
            return _as_dict(self._send(client, instructions, messages, self._options(tools)))

    async def acomplete(self, instructions: str, messages: list[Json], tools: list[Json]) -> Json:
        """`complete`, for async code."""
        async with async_clients() as kept:
            # Making a client imports the SDK and reads certificates, which can take a second.
            client = kept.get(self._identity()) or await in_thread(self._client, "Async", kept)
            with self._naming_the_server(client):
                reply = await self._send(client, instructions, messages, self._options(tools))
            return _as_dict(reply)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    def _send(self, client: Any, instructions: str, messages: list[Json], options: Json) -> Any:
        """Make the SDK's call."""

    @abstractmethod
    def _endpoint(self, client: Any) -> Any:
        """The part of the client that takes requests. The SDK imports it on first use."""

    @contextmanager
    def _naming_the_server(self, client: Any) -> Iterator[None]:
        try:
            yield
        except import_module(self.format).APIConnectionError as error:
            url = re.sub(r"[^/]*@|\?.*", "", str(client.base_url))
            error.args = (f"{error} Check that the base URL {url} is whole, and its server is up.",)
            raise

    def _options(self, tools: list[Json]) -> Json:
        return {**self._parameters, "model": self.name, **({"tools": tools} if tools else {})}

    def _setting(self, name: str) -> str | None:
        return self._given[name] or self._environ.get(f"{self.format.upper()}_{name}") or None

    def _identity(self) -> object:
        """What a client depends on. A forked child must not use its parent's connections."""
        settings = self._setting("API_KEY"), self._setting("BASE_URL")
        return os.getpid(), self.format, *settings, *map(repr, self._limits.values())

    def _client(self, prefix: str, kept: _Clients) -> Any:
        """A new client costs more than a step does, and would shake hands again."""
        try:
            sdk = import_module(self.format)
        except ImportError:
            raise ValueError(
                f"{self.name} needs the {self.format} package. Run: pip install {self.format}"
            ) from None
        key, url = self._setting("API_KEY"), self._setting("BASE_URL")
        if key is None and url is None:
            raise ValueError(
                f"{self.name} has no API key. Set {self.format.upper()}_API_KEY, or give the "
                "base URL of a server that needs none."
            )
        if (identity := self._identity()) not in kept:
            make = getattr(sdk, prefix + self._client_name)
            client = make(api_key=key or "none", base_url=url, **self._limits)
            self._endpoint(client)
            kept[identity] = client
        return kept[identity]


class OpenAIModel(_SdkModel):
    """A model behind OpenAI's Chat Completions API, on any server that speaks it.

    Args:
        name: The server's name for the model.
        api_key: By default, `OPENAI_API_KEY`.
        base_url: By default `OPENAI_BASE_URL`, or else OpenAI's own.
        timeout: Seconds to wait for one request.
        max_retries: How often the SDK repeats a request that failed on the way.
        environ: Stands in for `os.environ`.
        **parameters: More of the request, such as `temperature`.
    """

    format = "openai"
    _client_name = "OpenAI"

    def _send(self, client: Any, instructions: str, messages: list[Json], options: Json) -> Any:
        system = [{"role": "system", "content": instructions}] if instructions else []
        messages = [*system, *messages]
        if len(messages) > _LONG_HISTORY:  # `extra_body` is sent as it is, in place of `messages`.
            body = {"messages": messages, **(options.get("extra_body") or {})}
            messages, options = messages[-1:], {**options, "extra_body": body}
        return self._endpoint(client).create(messages=messages, **options)

    def _endpoint(self, client: Any) -> Any:
        return client.chat.completions


class AnthropicModel(_SdkModel):
    """A model behind Anthropic's Messages API.

    It takes `OpenAIModel`'s arguments, and reads `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL`.
    `max_tokens` is 8192 unless given.
    """

    format = "anthropic"
    _client_name = "Anthropic"

    def _send(self, client: Any, instructions: str, messages: list[Json], options: Json) -> Any:
        defaults = {"max_tokens": 8192, **({"system": instructions} if instructions else {})}
        return self._endpoint(client).create(messages=messages, **{**defaults, **options})

    def _endpoint(self, client: Any) -> Any:
        return client.messages


@asynccontextmanager
async def async_clients() -> AsyncIterator[_Clients]:
    """An async client belongs to one event loop, so it lasts for a task's outermost block."""
    task = asyncio.current_task()
    if task in _clients_by_task:
        yield _clients_by_task[task]
        return
    try:
        yield _clients_by_task.setdefault(task, {})
    finally:
        for client in list(_clients_by_task.pop(task).values()):
            await client.close()


def model_named(name: str, **options: Any) -> Model:
    """The model for `openai:NAME` or `anthropic:NAME`. A bare name is OpenAI's, unless Claude's."""
    provider, _, rest = name.partition(":")
    if provider not in ("openai", "anthropic"):  # Ollama's own names have colons.
        provider, rest = "anthropic" if name.startswith("claude") else "openai", name
    return (OpenAIModel if provider == "openai" else AnthropicModel)(rest, **options)


def _as_dict(response: Any) -> Json:
    if not hasattr(response, "to_dict"):
        raise ValueError("The server's answer is not a model's response. Check the base URL.")
    # Compatible servers stray from the SDK's types, and the dialects put that right.
    data: Json = response.to_dict(mode="json", warnings=False)
    return data

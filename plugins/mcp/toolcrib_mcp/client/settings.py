"""The `mcp` section of the settings, in the shape of hosts' configs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)

# What hosts keep beside a server for their own use. Here, approval is the toolbox's business.
_HOSTS_OWN = ("alwaysAllow", "autoApprove", "description", "timeout", "trust")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def _as_text(value: Any) -> Any:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Path) else value


Text = Annotated[str, BeforeValidator(_as_text)]


class ServerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    command: Text | None = None
    args: list[Text] = []
    env: dict[str, Text] = Field({}, repr=False)
    cwd: Path | None = None
    url: Text | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, Text] = Field({}, repr=False)
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = Field(
        None, validation_alias=AliasChoices("type", "transport", "transportType")
    )
    disabled: bool = False
    startup_timeout: float = Field(60, gt=0, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_hosts_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {key: v for key, v in given.items() if key not in _HOSTS_OWN and v is not None}

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        if self.command and (self.headers or self.type not in (None, "stdio")):
            raise ValueError("a server with a command has the type stdio, and no headers")
        if self.url and (self.args or self.env or self.cwd or self.type == "stdio"):
            raise ValueError("args, env, cwd and the type stdio are for a server with a command")
        if self.url and not (re.match("https?://", self.url, re.I) and urlsplit(self.url).hostname):
            raise ValueError("the url must start with http:// or https://, and name a host")
        return self

    def expanded(self, name: str, environ: Mapping[str, str]) -> Self:
        """A copy with each `${VAR}` in `env` and `headers` filled in, as hosts do."""

        def lookup(found: re.Match[str]) -> str:
            value = environ.get(found[1], found[2])
            if value is None:
                raise ValueError(f"MCP server {name!r} needs the variable {found[1]}. Set it.")
            return value

        env = {key: _VARIABLE.sub(lookup, value) for key, value in self.env.items()}
        headers = {key: _VARIABLE.sub(lookup, value).strip() for key, value in self.headers.items()}
        for key, value in headers.items():
            if not (_HEADER_NAME.fullmatch(key) and value.isascii() and value.isprintable()):
                raise ValueError(
                    f"The header {key!r} of MCP server {name!r} must be one line of ASCII."
                )
        return self.model_copy(update={"env": env, "headers": headers})


def read_servers(section: Mapping[str, Any]) -> dict[str, ServerSettings]:
    """Each server's settings, by name. No error repeats a value, which may be a secret."""
    for key in section:
        if key != "servers":
            raise ValueError(f"Nothing takes the setting {key!r} under 'mcp'. It takes: servers.")
    given = section.get("servers", {})
    if not isinstance(given, Mapping):
        raise ValueError("mcp.servers maps names to servers, as a host's mcpServers does.")
    servers = {}
    for name, entry in given.items():
        if not isinstance(name, str) or not name.strip() or re.search(r"[:*?\[]", name):
            raise ValueError(f"Rename MCP server {name!r}: a name is text without : * ? or [.")
        try:
            servers[name] = ServerSettings.model_validate(entry)
        except ValidationError as error:
            faults = "; ".join(_fault(item["loc"], item["msg"]) for item in error.errors())
            raise ValueError(
                f"The settings of MCP server {name!r} are wrong: {faults}. "
                f"Its keys: {', '.join(ServerSettings.model_fields)}."
            ) from None
    return servers


def _fault(location: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ")
    return f"{'.'.join(map(str, location))}: {message}" if location else message

"""The Redis tool."""

from typing import Annotated, Any, Literal

from pydantic import Field

from toolcrib import ToolContext, ToolError
from toolcrib_databases import faults, previews
from toolcrib_databases.settings import REDIS, ServerTool

_Action = Literal["get", "exists", "keys", "set", "delete", "expire"]


class RedisTool(ServerTool):
    """Read or change strings in Redis."""

    name = "redis_operation"
    engine = REDIS
    examples = [{"action": "keys", "key": "user:*"}]

    def __call__(
        self,
        action: _Action,
        key: str,
        value: str | None = None,
        ttl: Annotated[int, Field(ge=0)] = 0,
        offset: Annotated[int, Field(ge=0, le=2**40)] = 0,
        context: ToolContext | None = None,
    ) -> dict[str, Any]:
        """Run the operation.

        Args:
            action: What to do.
            key: The key; for `keys`, a glob such as user:*.
            value: For `set`, what to store.
            ttl: For `set` and `expire`, seconds until the key goes. With `set`, 0 is never.
            offset: For `get`, the byte to start from in a long value.
        """
        writes = self._check(action, value, ttl)
        url = self._address(context)
        result: dict[str, Any] = self.engine.load().run(
            url, action, key, value or "", ttl, offset, self._limits, writes
        )
        return result

    def preview_call(
        self,
        action: _Action,
        key: str,
        value: str | None = None,
        ttl: int = 0,
        offset: int = 0,
        context: ToolContext | None = None,
    ) -> str:
        """The command, and the database that it would run on."""
        self._check(action, value, ttl)
        command = f"{'DEL' if action == 'delete' else action.upper()} {previews.quoted(key)}"
        if action == "set":
            command += f" {previews.quoted(value)}" + (f" EX {ttl}" if ttl else "")
        elif action == "expire":
            command += f" {ttl}"
        target = previews.server(self.engine.product, self._address(context))
        return f"Run on {target}:\n\n{command}"

    def _check(self, action: str, value: str | None, ttl: int) -> bool:
        """Refuse an operation that cannot run. Gives whether it writes."""
        writes = action not in ("get", "exists", "keys")
        if writes and self.read_only:
            raise faults.read_only("its actions are get, exists and keys")
        if action == "set" and value is None:
            raise ToolError("set needs a value. It may be empty.", "invalid_arguments")
        if action == "expire" and ttl <= 0:
            raise ToolError("expire needs a ttl of 1 or more seconds.", "invalid_arguments")
        return writes

    def _describe(self, writable: bool) -> str:
        actions = "Read, set, delete or expire" if writable else "Read (get, exists, keys only)"
        return (
            f"{actions} strings in Redis, or list its keys. A key or value that is not UTF-8 is "
            "written as base64: and its base64, in arguments and in results."
        )

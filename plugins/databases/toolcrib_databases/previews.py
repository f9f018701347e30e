"""What a person sees before approving a call: where it goes, and what is sent there."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl, unquote

# A password with a bare @, / or ? does not match, since a part of it could pass for the host.
_URL = re.compile(
    r"(?P<scheme>\w+)://(?:(?P<user>[^:@/?]*)(?::[^@/?]*)?@)?"
    r"(?P<hosts>(?>(?:\[[^\]@]*\]|[^:@/?,\[]*+)(?::\d+)?(?:,|(?=[/?]|$)))*+)"
    r"(?P<path>/[^@?]*)?(?:\?(?P<options>[^@]*))?"
)
# These options choose the database. Any other may hold a credential.
_SHOWN_OPTIONS = ("host", "hostaddr", "port", "unix_socket", "dbname", "db", "user", "service")


def server(product: str, url: str) -> str:
    """The target in words. As a URL, it would be masked whenever it equalled the secret one."""
    if not (parts := _URL.fullmatch(url)):
        return f"the configured {product} database (its URL cannot be shown safely)"
    database, host = unquote(parts["path"] or "")[1:], unquote(parts["hosts"])
    if parts["scheme"] == "unix":
        database, host = "", f"/{database}"
    target = f"the {product} database" + (f" {database}" if database else "")
    target += f" on {host}" if host else ""
    target += f", as {unquote(parts['user'])}" if parts["user"] else ""
    options = [f"{k}={v}" for k, v in parse_qsl(parts["options"] or "") if k in _SHOWN_OPTIONS]
    return f"{target} ({', '.join(options)})" if options else target


def statement(target: str, query: str, params: list[Any] | None, writable: bool) -> str:
    lines = [f"{'Run and commit' if writable else 'Run, read-only,'} on {target}:"]
    # The values come first, so that the statement's last lines cannot pass for them.
    if params:
        lines.append(f"Values: {quoted(params)}")
    return "\n".join([*lines, "", query])


def quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

"""`toolcrib sessions`."""

from __future__ import annotations

import functools
import json
import os
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from toolcrib.build.config import store_of
from toolcrib.cli.prompt import describe
from toolcrib.cli.terminal import echo_json, echo_table, echo_text, printable
from toolcrib.contracts.extensions import Store
from toolcrib.errors import did_you_mean
from toolcrib.sessions.approvals import Approvals
from toolcrib.sessions.records import Records
from toolcrib.sessions.stores import open_store
from toolcrib.support.masking import Masker

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _with_store(function: Callable[..., None]) -> Callable[..., None]:
    @click.option("--json", "as_json", is_flag=True, help="Write the result as JSON.")
    @click.option("--store", "url", metavar="URL", help="The store, if it is not the default.")
    @click.option("--config", envvar="TOOLCRIB_CONFIG", metavar="FILE", help="Use its store.")
    @functools.wraps(function)
    def opened(url: str | None, config: str | None, **arguments: Any) -> None:
        store = open_store(url or (store_of(config) if config else None))
        try:
            # Opening it would create it, and a typo would then read as an empty store.
            if (
                url
                and (files := getattr(store, "paths", ()))
                and not any(map(os.path.exists, files))
            ):
                raise ValueError(f"There is no store at {url}. Check the path.")
            function(store, **arguments)
        finally:
            getattr(store, "close", lambda: None)()

    return opened


def _records(store: Store, name: str) -> Records:
    if not store.keys(name):
        hint = did_you_mean(name, store.sessions())
        raise ValueError(f"No session is called {name!r}.{hint} See `toolcrib sessions list`.")
    return Records(store, name)


def _names(store: Store) -> list[str]:
    # A plugin may keep records of its own in the store, and expires them itself.
    return [name for name in store.sessions() if store.get(name, "meta") is not None]


def _updated(store: Store, name: str) -> float:
    return float((store.get(name, "meta") or {}).get("updated", 0))


def _when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(" ", "seconds")


@click.group("sessions")
def command() -> None:
    """Inspect saved sessions, and decide on the calls that wait in them.

    \b
    Examples:
      toolcrib sessions show ticket-42
      toolcrib sessions approve ticket-42 call_8f3a60c1d2e4b597
      toolcrib sessions prune --older-than 30d
    """


@command.command("list")
@_with_store
def list_sessions(store: Store, as_json: bool) -> None:
    """List the sessions, the most recently changed first."""
    changed = sorted(((_updated(store, name), name) for name in _names(store)), reverse=True)
    rows = [
        (name, len(Approvals(Records(store, name)).waiting()), _when(updated))
        for updated, name in changed
    ]
    if as_json:
        echo_json([dict(zip(("session", "pending", "updated"), row, strict=True)) for row in rows])
    elif rows:
        echo_table(("SESSION", "PENDING", "UPDATED"), rows)
    else:
        click.echo("There are no saved sessions.", err=True)


@command.command()
@click.argument("session")
@_with_store
def show(store: Store, session: str, as_json: bool) -> None:
    """Show a session's state, and the calls that wait."""
    records, keys = _records(store, session), store.keys(session)
    states = {k[6:]: records.get(k)["state"] for k in keys if k.startswith("state/")}
    details = {
        "session": session,
        "updated": _when(_updated(store, session)),
        "cwd": records.get("cwd"),
        "journalled": sum(key.startswith("call/") for key in keys),
        "state": {name: Masker(os.environ).data(s, by_key=True) for name, s in states.items()},
        "pending": Approvals(records).waiting(),
        "decided": Approvals(records).decided(),
    }
    if as_json:
        echo_json(details)
        return
    for label in ("session", "updated", "cwd", "journalled"):
        if details[label] is not None:
            echo_text(f"{label.capitalize()}: {details[label]}")
    for name, state in details["state"].items():
        click.echo(printable(f"State of {name}: {json.dumps(state, ensure_ascii=False)}"))
    for call in details["decided"]:
        verdict = "Approved" if call["approved"] else "Refused"
        line = f"{verdict}, and not yet repeated: {call['id']} ({call['tool']}). {call['reason']}"
        click.echo(printable(line.strip()))
    for call in details["pending"]:
        click.echo(f"\nWaiting as {call['id']}: {describe(call)}")


def _decide(
    store: Store, session: str, ids: tuple[str, ...], approved: bool, reason: str, as_json: bool
) -> None:
    approvals = Approvals(_records(store, session))
    for call_id in ids:
        approvals.decide(call_id, approved, reason)
        click.echo(f"{'Approved' if approved else 'Denied'} {call_id}.", err=True)
    if as_json:
        echo_json([{"id": call_id, "approved": approved} for call_id in ids])


@command.command()
@click.argument("session")
@click.argument("call_ids", nargs=-1, required=True)
@click.option("--reason", default="", help="A note for the audit log, such as who approved.")
@_with_store
def approve(
    store: Store, session: str, call_ids: tuple[str, ...], reason: str, as_json: bool
) -> None:
    """Approve waiting calls. Each runs when its caller repeats it."""
    _decide(store, session, call_ids, True, reason, as_json)


@command.command()
@click.argument("session")
@click.argument("call_ids", nargs=-1, required=True)
@click.option("--reason", default="", help="What the model is told.")
@_with_store
def deny(store: Store, session: str, call_ids: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Refuse waiting calls."""
    _decide(store, session, call_ids, False, reason, as_json)


def _report_deleted(names: list[str], as_json: bool) -> None:
    click.echo(f"Sessions deleted: {len(names)}.", err=True)
    if as_json:
        echo_json(names)


@command.command()
@click.argument("sessions", nargs=-1, required=True)
@_with_store
def delete(store: Store, sessions: tuple[str, ...], as_json: bool) -> None:
    """Delete sessions, with their state, journal and waiting calls."""
    for name in sessions:
        _records(store, name)
    for name in sessions:
        with store.lock(name):
            store.delete(name)
    _report_deleted(list(sessions), as_json)


@command.command()
@click.option("--older-than", default="30d", show_default=True, help="A number, then s, m, h or d.")
@_with_store
def prune(store: Store, older_than: str, as_json: bool) -> None:
    """Delete the sessions that have not changed for a while."""
    age = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", older_than)
    if age is None:
        raise ValueError(f"--older-than takes an age such as 12h or 30d, not {older_than!r}.")
    cutoff = time.time() - float(age[1]) * _SECONDS[age[2]]
    deleted = []
    for name in [name for name in _names(store) if _updated(store, name) < cutoff]:
        with store.lock(name):
            if _updated(store, name) < cutoff:  # It may have been in use until now.
                store.delete(name)
                deleted.append(name)
    _report_deleted(deleted, as_json)

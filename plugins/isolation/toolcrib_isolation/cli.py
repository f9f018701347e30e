"""`toolcrib cache`."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from toolcrib_isolation.environments import Environment


@click.group("cache")
def command() -> None:
    """List or remove the environments that were built from tools' requirements."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_environments(as_json: bool) -> None:
    """Show each environment, with its size and its requirements."""
    from toolcrib_isolation.environments import Environment

    rows = [_described(environment) for environment in Environment.all()]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    elif not rows:
        click.echo("No environments are cached.", err=True)
    else:
        click.echo(f"{'NAME':16}  {'SIZE':>9}  {'PYTHON':8}  REQUIREMENTS")
        for row in rows:
            what = ", ".join(row["requirements"]) or "(none)" if row["ready"] else "(unfinished)"
            size = f"{row['bytes'] / 1e6:.1f} MB"
            click.echo(f"{row['name']:16}  {size:>9}  {row['python'] or '':8}  {what}")


@command.command("clean")
@click.argument("names", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def clean(names: tuple[str, ...], as_json: bool) -> None:
    """Remove the named environments, or all. One that is in use is kept."""
    from toolcrib_isolation.environments import Environment

    cached = {environment.folder.name: environment for environment in Environment.all()}
    if unknown := [name for name in names if name not in cached]:
        raise ValueError(f"No environment is called {unknown[0]!r}. See `toolcrib cache list`.")
    outcome: dict[str, list[str]] = {"removed": [], "in_use": []}
    for name in dict.fromkeys(names or cached):
        outcome["removed" if cached[name].remove() else "in_use"].append(name)
    if as_json:
        click.echo(json.dumps(outcome, indent=2))
    else:
        kept = f" Kept {len(outcome['in_use'])} in use." if outcome["in_use"] else ""
        click.echo(f"Removed {len(outcome['removed'])}.{kept}")


def _described(environment: Environment) -> dict[str, Any]:
    record = environment.record()
    return {
        "name": environment.folder.name,
        "ready": record is not None,
        **(record or {"requirements": [], "python": None}),
        "bytes": _size(environment.folder),
        "path": str(environment.folder),
    }


def _size(top: Path) -> int:
    total = 0
    for folder, _, names in os.walk(top):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total

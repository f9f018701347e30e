"""From a TOML file to the arguments of `Workflow`."""

from __future__ import annotations

import dataclasses
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from toolcrib import Arg
from toolcrib.support import json_data
from toolcrib_workflows.steps import Step, hint

MOST_CHARACTERS = 1_000_000

Table = dict[str, Any]

_STEP_KEYS = [field.name for field in dataclasses.fields(Step) if field.name != "name"]
_INPUT_KEYS = {
    "type": (str, "a string"),
    "description": (str, "a string"),
    "required": (bool, "true or false"),
    "options": (list, "a list"),
    "default": (object, ""),
}


def read(file: Path) -> Table:
    document = _parse(file)
    _check_keys(str(file), document, ("name", "description", "inputs", "steps", "result"))
    inputs = [_input(*found) for found in _tables(file, document, "input", _INPUT_KEYS)]
    steps = [_step(*found) for found in _tables(file, document, "step", _STEP_KEYS)]
    return {"name": file.stem, **document, "inputs": inputs, "steps": steps}


def _parse(file: Path) -> Table:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MOST_CHARACTERS + 1)
        if len(text) <= MOST_CHARACTERS:
            return tomllib.loads(text)
    except OSError as error:
        raise ValueError(f"Cannot read the workflow {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is not valid TOML: {error}.") from None
    raise ValueError(
        f"{file} has over {MOST_CHARACTERS:,} characters. Split it, and nest the parts."
    )


def _tables(
    file: Path, document: Table, kind: str, keys: Collection[str]
) -> list[tuple[str, str, Table]]:
    """Each input or step: its place for messages, its name and its table."""
    tables = document.get(f"{kind}s", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise ValueError(f"{file}: Write each {kind} as a table, headed [{kind}s.NAME].")
    found = [(f"{file}, {kind} {name!r}", name, table) for name, table in tables.items()]
    for place, _, table in found:
        _check_keys(place, table, keys)
    return found


def _check_keys(place: str, table: Table, keys: Collection[str]) -> None:
    for key in table:
        if key not in keys:
            advice = " Move it above the first table." if key == "result" else hint(key, keys)
            raise ValueError(f"{place}: The key {key!r} is unknown here.{advice}")


def _input(place: str, name: str, table: Table) -> Arg:
    for key, value in table.items():
        if not isinstance(value, _INPUT_KEYS[key][0]):
            raise ValueError(f"{place}: {key} must be {_INPUT_KEYS[key][1]}.")
    try:
        return Arg(name, **{"required": "default" not in table, **json_data(table)})
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _step(place: str, name: str, table: Table) -> Step:
    if "tool" not in table:
        raise ValueError(f'{place}: It names no tool. Add tool = "NAME".')
    return Step(name, **table)

"""`toolcrib show`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from toolcrib.cli.options import ToolboxOptions, complete_tools
from toolcrib.cli.terminal import echo_json, echo_table, echo_text
from toolcrib.support.jsondata import json_data
from toolcrib.validation.schemas import all_properties, type_label

if TYPE_CHECKING:
    from toolcrib.toolbox import Toolbox
    from toolcrib.tools.tool import Tool


def summary(tool: Tool) -> dict[str, Any]:
    fields = ("name", "source", "stateful", "risk", "read_only", "description")
    return {field: getattr(tool, field) for field in fields}


def the_tool(toolbox: Toolbox, name: str) -> Tool:
    """The one tool that a command's NAME stands for."""
    if len(toolbox.tools) != 1:
        raise ValueError(f"{name!r} matches {len(toolbox.tools)} tools. Name exactly one.")
    return next(iter(toolbox.tools.values()))


@click.command("show")
@click.argument("name", shell_complete=complete_tools)
@ToolboxOptions.add_to
def command(name: str, options: ToolboxOptions) -> None:
    """Describe one tool: its arguments, risk and settings.

    \b
    Examples:
      toolcrib show read_file
      toolcrib show files:read_file --json
    """
    from toolcrib.toolbox import dispatcher_of

    with options.open([name]) as toolbox:
        details = dispatcher_of(toolbox).masker.data(_details(the_tool(toolbox, name)))
    if options.json:
        echo_json(details)
        return
    traits = [f"from {details['source']}", f"risk {details['risk']}"]
    traits += [t.replace("_", "-") for t in ("read_only", "stateful", "delegates") if details[t]]
    echo_text(f"{details['name']} ({', '.join(traits)})\n\n{details['description']}\n\n")
    if rows := _argument_rows(details["parameters"]):
        echo_table(("ARGUMENT", "TYPE", "DEFAULT", "DESCRIPTION"), rows)
        click.echo()
    for label in ("settings", "secrets", "env", "requirements"):
        if details[label]:
            echo_text(f"{label.capitalize()}: {', '.join(details[label])}")
    echo_text(f"Runner: {details['runner']}")
    for example in details["examples"]:
        echo_text(f"Example: {json.dumps(example, ensure_ascii=False)}")


def _details(tool: Tool) -> dict[str, Any]:
    from toolcrib.validation.settings import constructor_of

    fields = ("delegates", "timeout", "runner", "env", "secrets", "requirements", "examples")
    settings = constructor_of(tool.owner).names if isinstance(tool.owner, type) else ()
    return {
        **summary(tool),
        **{field: json_data(getattr(tool, field)) for field in fields},
        "settings": sorted(settings),
        "parameters": tool.parameters,
        "output_schema": tool.output_schema,
    }


def _argument_rows(schema: dict[str, Any]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name, definition in all_properties(schema).items():
        details = definition if isinstance(definition, dict) else {}
        default = json.dumps(details["default"], ensure_ascii=False) if "default" in details else ""
        default = "required" if name in schema.get("required", ()) else default
        rows.append((name, type_label(definition, schema), default, details.get("description", "")))
    return rows

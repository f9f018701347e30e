"""`toolcrib respond`."""

import json
import sys
from contextlib import redirect_stdout

import click

from toolcrib.cli.options import ToolboxOptions, complete_tools, how_to_approve
from toolcrib.cli.prompt import describe
from toolcrib.cli.schema import format_option
from toolcrib.cli.terminal import clear_progress, echo_json
from toolcrib.contracts.call import ApprovalRequired


@click.command("respond")
@click.argument("selectors", nargs=-1, shell_complete=complete_tools)
@format_option
@ToolboxOptions.add_to
def command(selectors: tuple[str, ...], format: str, options: ToolboxOptions) -> None:
    """Answer the tool calls in a model's response.

    Reads the response's JSON from standard input, and prints the messages to append. A call
    that fails is answered with its error, so the status is 1 only if approval is needed.

    \b
    Examples:
      toolcrib respond 'files:*' --root . < response.json
      toolcrib respond --config agent.toml --format anthropic < response.json
    """
    if sys.stdin.isatty():
        raise ValueError(
            "Pipe in a model's response, as in `toolcrib respond ... < response.json`."
        )
    try:
        response = json.loads(sys.stdin.buffer.read())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Standard input is not a response in JSON: {error}.") from None
    try:
        with redirect_stdout(sys.stderr), options.open(selectors) as toolbox:
            messages = toolbox.respond(
                response,
                format,
                progress=options.progress,
                on_event=options.on_event if sys.stderr.isatty() else None,
            )
    except ApprovalRequired as paused:
        for call in paused.calls:
            click.echo(f"Waiting for approval: {describe(call.to_dict())}", err=True)
        click.echo(how_to_approve(options, [call.id for call in paused.calls]), err=True)
        raise click.exceptions.Exit(1) from None
    finally:
        clear_progress()
    echo_json(messages)

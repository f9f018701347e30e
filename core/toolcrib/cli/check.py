"""`toolcrib check`."""

from __future__ import annotations

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict, replace

import click

from toolcrib.cli.findings import counted, echo_problem, tally
from toolcrib.cli.options import ToolboxOptions, complete_tools
from toolcrib.cli.terminal import echo_json
from toolcrib.discovery.selectors import NO_PLUGINS


@click.command("check")
@click.argument("selectors", nargs=-1, shell_complete=complete_tools)
@click.option(
    "--run",
    multiple=True,
    metavar="SELECTOR",
    shell_complete=complete_tools,
    help="Also call these tools, or this plugin's, with their examples. No other is run.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@ToolboxOptions.add_to
def command(
    selectors: tuple[str, ...], run: tuple[str, ...], strict: bool, options: ToolboxOptions
) -> None:
    """Find faults in how tools are written.

    It checks the tools or plugins that you name; or else those of the config; or else all.

    \b
    Examples:
      toolcrib check
      toolcrib check 'files:*' --strict
      toolcrib check basics --run conversation_memory
    """
    from toolcrib.checks.rules import NOT_CHECKED, checks_of
    from toolcrib.checks.survey import EVERYTHING, survey
    from toolcrib.cli.scratch import in_scratch_folder

    chosen = selectors or (() if options.config else (EVERYTHING,))
    # An example's call must not touch a saved session, and a plugin's print is not a result.
    with (
        redirect_stdout(sys.stderr),
        in_scratch_folder(options) if run else nullcontext(options) as placed,
        survey(chosen, replace(placed, session=None).open) as found,
    ):
        found.allow_running(run)
        # Several rules may be held up for one reason.
        distinct = dict.fromkeys(
            (check.source, check.tool, problem)
            for check in checks_of(found)
            for problem in check.problems()
        )
    # That a tool does not load is said once, and not again for each rule that it holds up.
    unloaded = {(source, tool) for source, tool, p in distinct if p.code == "load-failed"}
    findings = [
        (s, t, p) for s, t, p in distinct if p.code != NOT_CHECKED or (s, t) not in unloaded
    ]
    problems = [problem for _, _, problem in findings]
    if options.json:
        echo_json([{"source": s, "tool": tool, **asdict(problem)} for s, tool, problem in findings])
    else:
        for source, tool, problem in findings:
            echo_problem(f"{source}:{tool}" if tool else source, problem)
        tools = counted(len(found.tools) + len(found.broken), "tool")
        click.echo(f"Checked {tools}: {tally(problems)}.")
    if not (found.sources or found.tools or found.broken):
        click.echo(NO_PLUGINS, err=True)
    if any(p.severity == "error" or (strict and p.severity == "warning") for p in problems):
        raise click.exceptions.Exit(1)

"""What `toolcrib doctor` finds: the plugins, and what keeps their tools from working here."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from toolcrib.build.config import toolbox_arguments
from toolcrib.checks import plugins
from toolcrib.checks.survey import Survey
from toolcrib.contracts.problem import Problem
from toolcrib.discovery.catalogue import COMMANDS, CORE, FORMATS, RUNNERS, STORES, Catalogue
from toolcrib.discovery.registry import process_tools
from toolcrib.discovery.selectors import clash
from toolcrib.errors import ToolError
from toolcrib.sessions.stores import open_store
from toolcrib.support.environment import secret_value
from toolcrib.validation.settings import constructor_of

Finding = tuple[str, Problem]


def inventory(installed: Catalogue) -> list[dict[str, Any]]:
    """Each plugin's version, and the names that it has in each group."""
    return [
        {
            "source": source,
            "distribution": distribution.name,
            "version": distribution.version,
            **{
                group.rpartition(".")[2]: [
                    entry.name for entry in installed.entries(group) if entry.source == source
                ]
                for group in plugins.GROUPS
            },
        }
        for source, distribution in sorted(installed.distributions.items())
        if source != CORE
    ]


def installation_problems(installed: Catalogue) -> Iterator[Finding]:
    for source in sorted(installed.disabled):
        yield source, Problem("disabled", "TOOLCRIB_DISABLE names it.", severity="info")
    for source in sorted(installed.distributions):
        for rule in (plugins.extensions_load, plugins.entry_points_are_current):
            yield from ((source, problem) for problem in rule(installed, source))
    shelf = process_tools.shelf()
    for name in sorted({listing.name for listing in shelf.listings}):
        if len(owners := [listing.source for listing in shelf.named(name)]) > 1:
            fix = "Or rename one, uninstall one, or name one in TOOLCRIB_DISABLE."
            yield ", ".join(owners), Problem("name-clash", clash(name, owners), fix, "warning")
    for group in (RUNNERS, STORES, FORMATS, COMMANDS):
        entries = installed.entries(group)
        for name in sorted({entry.name for entry in entries}):
            if len(owners := [entry.source for entry in entries if entry.name == name]) > 1:
                message = f"More than one plugin has {name!r} in {group}, so none can be used."
                fix = "Uninstall one, or name it in TOOLCRIB_DISABLE."
                yield ", ".join(owners), Problem("name-clash", message, fix)


def store_problems(config: str | None) -> Iterator[Finding]:
    try:
        store = open_store(toolbox_arguments(config, {}).get("store") if config else None)
    except ValueError:  # Making the config's toolbox reports it.
        return
    try:
        if not (files := getattr(store, "paths", ())) or any(map(os.path.exists, files)):
            store.keys("doctor")
    except ToolError as error:
        yield CORE, Problem("store-unusable", error.message)
    finally:
        getattr(store, "close", lambda: None)()


def tool_problems(survey: Survey, needed: bool) -> Iterator[Finding]:
    """What tools lack. That is an error if they are `needed`, as those of a config are."""
    severity: Literal["error", "warning"] = "error" if needed else "warning"
    if survey.crash is not None:
        yield CORE, survey.crash
    for listing, error in survey.broken.items():
        yield listing.source, plugins.load_failed(error)
    secrets: dict[tuple[str, str], list[str]] = defaultdict(list)
    for subject in survey.tools:
        tool, owner = subject.tool, subject.bound.owner
        for name in tool.secrets:
            if not secret_value(subject.toolbox.environ, name):
                secrets[subject.source, name.upper()].append(subject.name)
        if subject.bound.problem is None:
            continue
        message = subject.bound.problem.message
        if not (owner.lacks_settings and subject.bound.problem is owner.problem):
            yield subject.source, Problem("not-configured", message, severity=severity)
            continue
        given = subject.bound.selection.settings
        missing = [name for name in constructor_of(tool.owner).required if name not in given]
        message = f"{subject.name} lacks the setting {' and '.join(map(repr, missing))}."
        fix = f"Give it under [settings.{subject.name}] in a --config, or with --set."
        yield subject.source, Problem("missing-setting", message, fix, severity)
    for (source, variable), names in secrets.items():
        message = f"{variable} is not set, so {', '.join(names)} cannot run."
        yield source, Problem("missing-secret", message, f"Export {variable}.", severity)

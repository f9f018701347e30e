"""A script's template: checked once, then given each call's values as variables."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from toolcrib import Problem, ToolError
from toolcrib_isolation.scripts.commands import SHELL
from toolcrib_isolation.scripts.flow import Place, language_of
from toolcrib_isolation.scripts.literals import Literal, literal_around
from toolcrib_isolation.scripts.places import Misplaced, Script
from toolcrib_isolation.scripts.syntax import HereDocument, Unreadable
from toolcrib_isolation.scripts.values import Variables, as_code, as_json, as_text, variable_for

if TYPE_CHECKING:
    from toolcrib import Arg, Tool

_ACTION = re.compile(r'\{\{(?!\{)[ \t]*(?:"([^"\\\n]*)"|((?:(?!\{\{)[^\n])*?))[ \t]*\}\}')
_PLACEHOLDER = re.compile(r"\.([\w-]+)\s*(\|\s*toJson)?|(toJson)\s+\.([\w-]+)")
# Go's, as opposed to the doubled braces of awk or of a Python f-string.
_LOOKS_LIKE_GO = re.compile(r"-\s|\.|(?:if|else|end|range|with)\b|\w+\s+\.\w")
_REFERENCES = {"word": '"${%s}"', "open": "${%s}", "single": "'\"${%s}\"'", "ansi": "'\"${%s}\"$'"}
_TAKE_JSON = ("python", "javascript", "jq")
_READERS = {
    "python": 'os.environ["%s"]',
    "javascript": "process.env.%s",
    "jq": "env.%s",
    "ruby": 'ENV["%s"]',
    "awk": 'ENVIRON["%s"]',
    "perl": "$ENV{%s}",
    "php": 'getenv("%s")',
    "lua": 'os.getenv("%s")',
    "r": 'Sys.getenv("%s")',
}


@dataclass
class _Use:
    """One placeholder."""

    arg: Arg
    to_json: bool
    place: Place
    language: str = SHELL
    literal: Literal | None = None

    @property
    def advice(self) -> str:
        reader = _READERS.get(self.language, '"$%s"') % variable_for(self.arg.name)
        return f"read {reader} in its place"


@lru_cache(maxsize=256)
def template_of(tool: Tool) -> Template:
    return Template(tool)


class Template:
    """The `content` of a tool.

    Attributes:
        problems: Why it cannot run.
    """

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self._args = {arg.name: arg for arg in tool.args}
        source = _tidy(tool.content or "")
        self._language = language_of(source)
        self._prefix = "zq"
        while self._prefix in source:
            self._prefix += "q"
        self._written: dict[str, str] = {}
        self._text = _ACTION.sub(self._mark, source)
        self._uses: dict[str, _Use] = {}
        self.problems = [*self._clashes(), *self._study()]
        documents = {d.body.start: d for use in self._uses.values() if (d := use.place.document)}
        for _, document in sorted(documents.items(), reverse=True):
            self._text = _unquoted(self._text, document, f"{self._prefix}end")

    def check(self) -> None:
        if self.problems:
            faults = " ".join(f"{problem.message} {problem.fix}" for problem in self.problems)
            raise ToolError(f"{self._tool.name} cannot run. {faults}", "not_configured")

    def render(self, arguments: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
        """The script, and the variables that it refers to.

        Raises:
            ToolError: For a value that cannot be passed safely.
        """
        self.check()
        variables = Variables({**dict.fromkeys(self._args), **arguments})

        def fill(match: re.Match[str]) -> str:
            if (use := self._uses.get(match[0])) is None:
                return self._written[match[0]]
            return self._reference(use, arguments.get(use.arg.name), variables)

        return re.sub(rf"{self._prefix}\d+z", fill, self._text), variables.all

    def _mark(self, action: re.Match[str]) -> str:
        quoted, inner = action.groups()
        if quoted is not None:
            return quoted
        if not (_LOOKS_LIKE_GO.match(inner) or (inner in self._args and " " in action[0])):
            return action[0]
        self._written[mark := f"{self._prefix}{len(self._written)}z"] = action[0]
        return mark

    def _clashes(self) -> Iterator[Problem]:
        seen: dict[str, str] = {}
        for name in self._args:
            if (other := seen.setdefault(variable_for(name), name)) != name:
                message = f"{other!r} and {name!r} would both be {variable_for(name)}."
                yield Problem("argument-clash", message, "Rename one of them.")

    def _study(self) -> Iterator[Problem]:
        try:
            script = Script(self._text) if self._written and self._language == SHELL else None
            for mark in self._written:
                if problem := self._study_one(mark, script):
                    yield problem
        except Unreadable as error:
            yield Problem(
                "unreadable-script",
                f"The script cannot be parsed from line {self._line(error.offset)}, so the context "
                "of its placeholders is unknown.",
                'Correct or simplify that line, or write "$ARG_NAME" for each {{ .name }}.',
            )

    def _study_one(self, mark: str, script: Script | None) -> Problem | None:
        written = self._written[mark]
        where = f"{written}, on line {self._line(self._text.index(mark))},"
        try:
            place = script.place(mark) if script else Place("open")
        except Misplaced as error:
            return Problem("unsafe-placeholder", f"{where} {error}.", "Change that, or move it.")
        program = place.program if script else (self._language, self._text)
        literal = literal_around(mark, *program) if program else None
        if place.quoting == "comment" or (literal and literal.in_comment and not script):
            return None
        parts = _PLACEHOLDER.fullmatch(written[2:-2].strip())
        if parts is None or (arg := self._args.get(parts[1] or parts[4])) is None:
            known = ", ".join(f"{{{{ .{name} }}}}" for name in self._args) or "none"
            fix = (
                f"The tool's placeholders are: {known}. The only filter is toJson. For braces "
                'that belong to the script, write {{ "{{" }}.'
            )
            return Problem("unknown-placeholder", f"{where} is not a known placeholder.", fix)
        language = program[0] if program else SHELL
        use = _Use(arg, bool(parts[2] or parts[3]), place, language, literal)
        hazard = place.hazard
        if literal and not (literal.in_code and use.to_json and language in _TAKE_JSON):
            hazard = hazard or literal.hazard
        if hazard and not _is_inert(arg):
            fix = (
                "Give the argument a type of int, float or bool, or a list of plain options; or, "
                f"knowing that it holds a model's text, {use.advice}."
            )
            return Problem("unsafe-placeholder", f"{where} {hazard}.", fix)
        self._uses[mark] = use
        return None

    def _reference(self, use: _Use, value: Any, variables: Variables) -> str:
        name, literal = use.arg.name, use.literal
        if use.place.quoting == "words" and not use.to_json:
            names = variables.words(name, value)
            # For no word: an expansion that leaves nothing, and keeps the syntax as it was.
            nothing = f"${{{variable_for(name)}+}}"
            return " ".join(_REFERENCES["word"] % n if n else nothing for n in names)
        if literal and literal.in_code:
            text = as_code(value, use.language, use.to_json)
        else:
            text = as_json(value) if use.to_json else as_text(value)
        if literal and not _is_inert(use.arg) and (enders := literal.enders.intersection(text)):
            raise ToolError(
                f"{name!r} cannot hold {' or '.join(map(repr, sorted(enders)))}, which could end "
                f"its literal in the {use.language} program of {self._tool.name}. Send a value "
                f"without. To take any text, the tool's author should {use.advice}.",
                "invalid_arguments",
            )
        if self._language != SHELL:
            return text  # No shell reads this script, so nothing would expand a reference.
        return _REFERENCES.get(use.place.quoting, _REFERENCES["word"]) % variables.of(name, text)

    def _line(self, offset: int) -> int:
        return self._text.count("\n", 0, offset) + 1


def _is_inert(arg: Arg) -> bool:
    """Whether the model can only choose among values that are harmless anywhere."""
    if arg.type in ("int", "float", "bool"):
        return True
    choices = [*(arg.options or ()), *([] if arg.default is None else [arg.default])]
    plain = all(re.fullmatch(r"[\w./-]*", as_text(choice)) for choice in choices)
    return arg.type == "str" and bool(arg.options) and plain


def _tidy(content: str) -> str:
    """The script as it would be in a file of its own."""
    text = content.removeprefix("\ufeff").replace("\r\n", "\n")
    text = re.sub(r"\A\s*\n", "", text)
    if text[:1].isspace():
        text = textwrap.dedent(text).lstrip(" \t")
    return text


def _unquoted(text: str, document: HereDocument, delimiter: str) -> str:
    """The script with a quoted here-document turned into one that expands only references."""
    return "".join(
        (
            text[: document.opening.start] + delimiter,
            text[document.opening.stop : document.body.start],
            re.sub(r"[\\$`]", r"\\\g<0>", text[document.body]),
            delimiter + text[document.closing.stop :],
        )
    )

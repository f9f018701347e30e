"""Inside another interpreter's program text: which characters would end a value's literal."""

from __future__ import annotations

import re
import string
from typing import Any, NamedTuple

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Punctuation, String

from toolcrib_isolation.scripts.commands import SHELL
from toolcrib_isolation.scripts.places import Misplaced, Script
from toolcrib_isolation.scripts.syntax import Unreadable, is_escaped

_QUOTES = frozenset("'\"`")
_ALWAYS = frozenset("\\\n\r\f\v\x1a\x85\u2028\u2029")
# For a literal whose rules are not known here, such as a regular expression.
_ALL_BUT_PLAIN = frozenset(string.punctuation) - set("_")
# What starts code inside double quotes.
_INTERPOLATION = {"ruby": "#{", "perl": "$@{[", "php": "${["}
_LONG = re.compile(r"\w*('{3}|\"{3})(?:(?!\1).)*\1", re.DOTALL)
_LEXED = ("python", "javascript", "jq", "ruby", "perl", "php", "lua", "r", "awk", "sed", "sql")


class Literal(NamedTuple):
    """What surrounds a value: a literal that `enders` would end, or else code, for `hazard`."""

    enders: frozenset[str] = frozenset()
    hazard: str = ""
    # It stands in the program's code, where a whole literal of its own would do.
    in_code: bool = False
    in_comment: bool = False


def literal_around(mark: str, language: str, program: str) -> Literal:
    if language == SHELL:
        return _in_shell(mark, program)
    tokens = _tokens(language, program)
    start = program.index(mark)
    index = max((i for i, token in enumerate(tokens) if token[0] <= start), default=None)
    if index is None:
        return Literal(hazard=f"is in a {language} program, whose literals are not known here")
    kind = tokens[index][1]
    if kind in Comment and language != "jq":
        return Literal(_ALWAYS | _ALL_BUT_PLAIN, in_comment=True)
    if kind not in String or kind in String.Interpol:
        return Literal(hazard=f"is in {language} code, outside any literal", in_code=True)
    if is_escaped(program, start) or (kind in String.Backtick and language != "javascript"):
        return Literal(hazard=f"follows a backslash, or is in backquotes, in a {language} program")
    if language == "sed":
        delimiters = "".join(text for _, kind, text in tokens if kind in Punctuation)
        if next((t for _, k, t in tokens[index::-1] if k not in String), "").strip() == "e":
            return Literal(hazard="is a command for sed to run")
        return Literal(_ALWAYS | set("[&") | set(delimiters) - set(";,"))
    first = last = index
    while first and tokens[first - 1][1] in String:
        first -= 1
    while last + 1 < len(tokens) and tokens[last + 1][1] in String:
        last += 1
    run = tokens[first : last + 1]
    written = "".join(text for _, _, text in run)
    quotes = _QUOTES.intersection(written)
    if not quotes or any(kind in odd for odd in (String.Regex, String.Other, String.Heredoc)):
        return Literal(_ALWAYS | _ALL_BUT_PLAIN)
    enders = set(quotes)
    if '"' in quotes:
        enders.update(_INTERPOLATION.get(language, ""))
    if "`" in quotes or any(k in String.Interpol or k in String.Affix for _, k, _ in run):
        # The literal may have opened before an interpolation, with any of the quotes.
        enders.update("{}", _QUOTES if any(k in String.Interpol for _, k, _ in run) else ())
    spans_lines = language == "sql" or (language == "python" and _LONG.fullmatch(written))
    return Literal(_ALWAYS - set("\n" if spans_lines else "") | enders)


def _tokens(language: str, program: str) -> list[tuple[int, Any, str]]:
    if language not in _LEXED:
        return []
    # jq has no lexer, and its strings are JavaScript's.
    lexer = get_lexer_by_name("javascript" if language == "jq" else language, startinline=True)
    tokens, offset = [], 0
    for _, kind, text in lexer.get_tokens_unprocessed(program + "\n"):
        if text:
            tokens.append((offset, kind, text))
            offset += len(text)
    return tokens if offset == len(program) + 1 else []


def _in_shell(mark: str, program: str) -> Literal:
    try:
        place = Script(program).place(mark)
    except (Misplaced, Unreadable):
        return Literal(hazard="is in the text of an inner shell, which cannot be followed there")
    if place.hazard or place.program:
        return Literal(hazard=place.hazard or "is in a program inside the text of an inner shell")
    if place.quoting in ("single", "ansi"):
        return Literal(_ALWAYS | set("'`"))
    if place.quoting == "open":
        if "<<" in program:
            return Literal(hazard="is beside a here-document of an inner shell, and could end it")
        return Literal(_ALWAYS | set('"$`}'))
    special = _ALL_BUT_PLAIN - set("@%+=:,./-")
    if place.quoting == "comment":
        return Literal(_ALWAYS | special, in_comment=True)
    return Literal(_ALWAYS | special | (set() if place.quoting == "words" else set(" \t")))

"""Where a script's commands send a value: to a program as data, or into its code."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from tree_sitter import Node

from toolcrib_isolation.scripts.commands import SHELL, Anatomy, anatomy_of, base_name
from toolcrib_isolation.scripts.syntax import (
    HereDocument,
    Syntax,
    Unreadable,
    lineage,
    substitutions,
    unescaped,
)

# `words` is bare and split; `word` is bare and whole; `open` is where no quotes are needed.
Quoting = Literal["comment", "words", "word", "open", "single", "ansi"]

_RUN_TEXT = frozenset({"eval", "trap", "alias", "watch", "compgen", "complete"})
# bash evaluates the subscript in a name such as a[$(date)].
_TAKE_NAMES = frozenset(
    {"let", "read", "mapfile", "readarray", "getopts", "wait", "unset"}
    | {"declare", "export", "local", "readonly", "typeset"}
)
EVALUATED_HERE = "is in arithmetic or a variable's name, where the shell would evaluate it"


@dataclass
class Place:
    """How to refer to a variable here, and what becomes of its value.

    Attributes:
        hazard: Why free text would be code here.
        program: The language and the text of the program that the value lands in.
        document: The quoted here-document that it is in, which has to be unquoted.
    """

    quoting: Quoting
    hazard: str = ""
    program: tuple[str, str] | None = None
    document: HereDocument | None = None

    def keep_whole(self) -> None:
        if self.quoting == "words":
            self.quoting = "word"


class Flow:
    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._commands = [_Command(syntax, node) for node in syntax.nodes("command")]

    def follow(self, place: Place, mark: str, document: HereDocument | None) -> None:
        """Add to a place what each command around it does, from the innermost out."""
        for command in reversed(self._commands):
            self._follow(place, command, mark, document)

    def _follow(self, place: Place, command: _Command, mark: str, doc: HereDocument | None) -> None:
        """Note what a command does with a value that is in its words or its input."""
        syntax, anatomy, words = self._syntax, command.anatomy, command.words
        name = base_name(words[anatomy.name]) if anatomy.name < len(words) else ""
        index = next((i for i, nodes in enumerate(command.nodes) if self._has(nodes, mark)), None)
        if index is None:
            fed = [node for node in syntax.redirects(command.node) if self._feeds(node, mark)]
            if not fed:
                return
            text = syntax.spoken(*fed[0].named_children[-1:])
            if doc and fed[0].type == "heredoc_redirect":
                text = _body_as_read(syntax.text[doc.body], doc.quoted)
            if anatomy.reads_program:
                _lands_in(place, anatomy.language, text, mark)
            elif name in ("cat", "tee") and (language := self._destiny(command, text)):
                _lands_in(place, language, text, mark)
        elif index in anatomy.programs:
            _lands_in(place, anatomy.language, anatomy.programs[index], mark)
        elif index in (anatomy.name, anatomy.script):
            place.hazard = "would choose the program that runs"
        elif index in anatomy.options:
            place.keep_whole()
        elif name in _RUN_TEXT or (name in ("source", ".") and index == anatomy.name + 1):
            place.hazard = f"is given to {name}, which runs it as code"
        elif name in _TAKE_NAMES or (name in ("printf", "test", "[") and words[index - 1] == "-v"):
            place.hazard = EVALUATED_HERE
        elif name in ("test", "["):
            place.keep_whole()
        elif name == "printf" and index == anatomy.name + 1:
            place.keep_whole()
            if words[index].startswith(mark) and words[index + 1 :]:
                place.hazard = "is where printf takes -v and a variable's name"
        if index is not None and name in ("echo", "printf"):
            text = " ".join(w for w in words[anatomy.name + 1 :] if w not in ("-e", "-n"))
            if language := self._destiny(command, text):
                _lands_in(place, language, text if name == "echo" else "", mark)

    def _destiny(self, command: _Command, text: str) -> str:
        """The language in which a command's output is run, through a pipe or from a file."""
        syntax = self._syntax
        downstream = [c for c in self._commands if self._is_piped(command.node, c.node)]
        for later in downstream:
            if later.anatomy.reads_program:
                return later.anatomy.language
        files: set[str] = set()
        for writer in (command, *downstream):
            files.update(writer.words[1:] if "tee" in writer.words[:2] else ())
            for redirect in syntax.redirects(writer.node):
                if syntax.source(redirect).startswith(">"):
                    files.add(syntax.spoken(*redirect.children_by_field_name("destination")[:1]))
        files = {file.removeprefix("./") for file in files}
        for other in self._commands:
            anatomy, words = other.anatomy, [word.removeprefix("./") for word in other.words]
            run = words[anatomy.name :][:2]
            if anatomy.script is not None and words[anatomy.script] in files:
                return anatomy.language
            if anatomy.language and any(o == "-f" and f in files for o, f in pairwise(words)):
                return anatomy.language
            if run and run[-1 if run[0] in ("source", ".") else 0] in files:
                return language_of(text)
        return ""

    def _is_piped(self, writer: Node, reader: Node) -> bool:
        if reader.start_byte < writer.end_byte:
            return False
        for child, parent in lineage(reader):
            if parent.type == "pipeline" and child.prev_sibling is not None:
                # After a here-document's delimiter, the pipeline begins at its bar.
                whole = parent.parent if parent.children[0].type in ("|", "|&") else parent
                if whole is not parent and whole is not None:
                    whole = whole.parent
                if whole is not None and whole.start_byte <= writer.start_byte:
                    return True
        return False

    def _has(self, nodes: list[Node], mark: str) -> bool:
        return any(mark in self._syntax.source(node) for node in nodes)

    def _feeds(self, redirect: Node, mark: str) -> bool:
        if redirect.type == "heredoc_redirect":
            return self._has([n for n in redirect.children if n.type == "heredoc_body"], mark)
        return redirect.type == "herestring_redirect" and self._has([redirect], mark)


class _Command:
    def __init__(self, syntax: Syntax, node: Node) -> None:
        self.node = node
        self.nodes = syntax.words(node)
        self.words = [syntax.spoken(*nodes) for nodes in self.nodes]
        self.anatomy: Anatomy = anatomy_of(self.words)


def language_of(script: str) -> str:
    """By its shebang. An interpreter that is not known here gives its own name."""
    if not script.startswith("#!") or not (words := script[2:].partition("\n")[0].split()):
        return SHELL
    anatomy = anatomy_of(words)
    return anatomy.language or base_name(words[min(anatomy.name, len(words) - 1)])


def _lands_in(place: Place, language: str, text: str, mark: str) -> None:
    place.keep_whole()
    if mark in text and place.program is None:
        place.program = (language, text)
    else:
        place.hazard = f"reaches a {language} program by way of another command or expansion"


def _body_as_read(body: str, quoted: bool) -> str:
    if quoted:
        return body
    try:
        for span in reversed(list(substitutions(body))):
            body = f"{body[: span.start]}_{body[span.stop :]}"
    except Unreadable:
        return ""
    return unescaped(body)

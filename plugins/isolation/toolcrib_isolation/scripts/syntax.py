"""A shell script as tree-sitter reads it, with here-documents set apart.

The grammar misreads many bodies: one that starts with a backslash, a line that starts like the
delimiter, any substitution after an indent. So it is shown filler in their place.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_CLOSERS = {"$(": ")", "${": "}", "$[": "]", "`": "`"}
_OPENER = re.compile(r"\\.|\$\$|(\$[({\[]|`)", re.DOTALL)
_DELIMITER = re.compile(r"""(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+""")
_REST_OF_LINE = re.compile(r"""(?>\\.|'[^']*'|"(?:\\.|[^"\\])*"|\s#[^\n]*|[^\n])*+\n""", re.DOTALL)
# The grammar takes a continued line for the space between two words, and the shell does not.
_GLUE = re.compile(r"(?:\\\n)+")


class Unreadable(Exception):
    """The script cannot be parsed with confidence, from this offset on."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


@dataclass(frozen=True)
class HereDocument:
    """Where its opening delimiter, its body and its closing line are."""

    opening: slice
    body: slice
    closing: slice
    quoted: bool


class Syntax:
    """A parsed script. Offsets are those of `text`.

    Raises:
        Unreadable: For a syntax error, or syntax that the grammar lacks.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.documents: list[HereDocument] = []
        # One byte for each character, and no escape that the grammar would take for a space.
        self._shown = re.sub(r"\\[\\ \t]", r"\\_", re.sub(r"[^\t\n -~]", "_", text + "\n"))
        self.root = self._parse()
        while start := self._next_document():
            self._set_apart(start)
            self.root = self._parse()
        for node in self.nodes():
            if node.is_error or node.is_missing or self._is_false_comment(node):
                raise Unreadable(node.start_byte)
        ends = [node.start_byte for node in self.nodes("heredoc_end")]
        if self.root.has_error or len(ends) != len(self.documents):
            raise Unreadable(0)
        for document, end in zip(self.documents, ends, strict=True):
            if end != document.closing.start:
                raise Unreadable(document.opening.start)

    def nodes(self, kind: str | None = None, under: Node | None = None) -> Iterator[Node]:
        """The nodes of a kind, in the order of the text."""
        waiting = [under or self.root]
        while waiting:
            node = waiting.pop()
            if kind in (None, node.type):
                yield node
            waiting += reversed(node.children)

    def source(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]

    def words(self, command: Node) -> list[list[Node]]:
        """A command's name and arguments, each as the nodes that spell it."""
        parts = [*command.children_by_field_name("name"), *_arguments(command)]
        for redirect in self.redirects(command):
            # What follows a redirection's target is an argument again.
            parts += redirect.children_by_field_name("destination")[1:] + _arguments(redirect)
        words: list[list[Node]] = []
        for part in sorted(parts, key=lambda node: node.start_byte):
            gap = self.text[words[-1][-1].end_byte : part.start_byte] if words else " "
            if not gap or _GLUE.fullmatch(gap):
                words[-1].append(part)
            else:
                words.append([part])
        return words

    def redirects(self, command: Node) -> list[Node]:
        """A command's own redirections. The grammar hangs them on a whole list or pipeline."""
        found, node = command.children_by_field_name("redirect"), command
        while (parent := node.parent) is not None:
            if parent.type == "redirected_statement":
                found += [n for n in parent.children[1:] if n.type.endswith("_redirect")]
                break
            if parent.type not in ("list", "pipeline", "negated_command") or node.next_sibling:
                break
            node = parent
        return found + [inner for n in found for inner in n.children_by_field_name("redirect")]

    def spoken(self, *nodes: Node) -> str:
        """A word as its command gets it. A variable reads as its name, and all else as `_`."""
        return "".join(map(self._spoken, nodes))

    def _spoken(self, node: Node) -> str:
        text = self.source(node)
        match node.type:
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                escaped = text[2:-1].encode("ascii", "replace")
                return escaped.decode("unicode_escape", "replace")
            case "concatenation" | "command_name" | "translated_string":
                return self.spoken(*node.children)
            case "string":
                pieces, position = [], node.start_byte + 1
                for child in node.named_children:
                    if child.type != "string_content":
                        before = unescaped(self.text[position : child.start_byte], '"')
                        pieces += [before, self._spoken(child)]
                        position = child.end_byte
                return "".join(pieces) + unescaped(self.text[position : node.end_byte - 1], '"')
            case "simple_expansion":
                return text.replace("$", "")
            case "expansion" if variable := re.fullmatch(r"\$\{(\w+)\}", text):
                return variable[1]
        return "_" if node.child_count else re.sub(r"\\(.)", r"\1", text)

    def _is_false_comment(self, node: Node) -> bool:
        if node.type != "comment":
            return False
        before = self._shown[: node.start_byte]
        return bool(re.search(r"(?m)^[^#\n]*[^\s;&|(](?:\\\n)+\Z", before))

    def _parse(self) -> Node:
        return Parser(_bash()).parse(self._shown.encode()).root_node

    def _next_document(self) -> Node | None:
        after = self.documents[-1].opening.start if self.documents else -1
        return next((n for n in self.nodes("heredoc_start") if n.start_byte > after), None)

    def _set_apart(self, start: Node) -> None:
        text = self.text + "\n"
        word = _DELIMITER.match(text, start.start_byte)
        line = word and _REST_OF_LINE.match(text, word.end())
        if not (word and line):
            raise Unreadable(start.start_byte)
        delimiter = "".join(shlex.split(word[0]))
        quoted = delimiter != word[0]
        indent = r"\t*" if text[: word.start()].rstrip().endswith("-") else ""
        closing = re.compile(rf"^{indent}({re.escape(delimiter)})$", re.MULTILINE)
        end = closing.search(text, line.end())
        if not (end and delimiter) or (not quoted and is_escaped(text, end.start() - 1)):
            raise Unreadable(start.start_byte)
        body = slice(line.end(), end.start())
        self.documents.append(HereDocument(slice(*word.span()), body, slice(*end.span(1)), quoted))
        name = "E" * len(delimiter)
        filler = ("x" * (end.start(1) - line.end()))[1:] + "\n" * (end.start(1) > line.end())
        self._shown = "".join(
            (
                self._shown[: word.start()] + name.ljust(len(word[0])),
                self._shown[word.end() : line.end()] + filler + name,
                self._shown[end.end() :],
            )
        )


def substitutions(body: str) -> Iterator[slice]:
    """The expansions and substitutions in the body of an unquoted here-document."""
    position = 0
    while opener := _OPENER.search(body, position):
        position = opener.end()
        if not opener[1]:
            continue
        while position := body.find(_CLOSERS[opener[1]], position) + 1:
            try:
                Syntax(as_word(body[opener.start() : position]))
            except Unreadable:
                continue
            yield slice(opener.start(), position)
            break
        else:
            raise Unreadable(opener.start())


def as_word(substitution: str) -> str:
    """A script in which a substitution is read as it is in a here-document."""
    return f': "{substitution}"'


def unescaped(text: str, quote: str = "") -> str:
    """Text from double quotes, or from an unquoted here-document, less its escapes."""
    return re.sub(rf"\\(?:([$`\\{quote}])|\n)", r"\1", text)


def is_escaped(text: str, offset: int) -> bool:
    return (offset - len(text[:offset].rstrip("\\"))) % 2 == 1


def lineage(node: Node) -> Iterator[tuple[Node, Node]]:
    """Each node from this one up, with its parent."""
    while (parent := node.parent) is not None:
        yield node, parent
        node = parent


def _arguments(node: Node) -> list[Node]:
    return node.children_by_field_name("argument")


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())

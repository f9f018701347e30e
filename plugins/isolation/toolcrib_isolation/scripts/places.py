"""What the shell will make of the text at one offset of a script."""

from __future__ import annotations

import re

from tree_sitter import Node

from toolcrib_isolation.scripts.flow import EVALUATED_HERE, Flow, Place, Quoting
from toolcrib_isolation.scripts.syntax import (
    HereDocument,
    Syntax,
    Unreadable,
    as_word,
    is_escaped,
    lineage,
    substitutions,
)

_LEAVES: dict[str, Quoting] = {
    **dict.fromkeys(("word", "variable_name", "regex", "extglob_pattern"), "words"),
    "comment": "comment",
    "raw_string": "single",
    "ansi_c_string": "ansi",
    "string_content": "open",
}
_SPLIT_IN = ("command", "for_statement", "array", "heredoc_redirect")
_WHOLE_IN = ("_statement", "_command", "_redirect", "variable_assignment", "case_item")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_DEFAULTS = re.compile(r"\$\{\w+:?[-=+?]")
_EVALUATED = frozenset({"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v", "-R"})


class Misplaced(Exception):
    """No reference to a variable can stand here."""


class Script:
    """A script in which each placeholder is a unique word of letters and digits."""

    def __init__(self, text: str) -> None:
        self._syntax = Syntax(text)
        self._flow = Flow(self._syntax)

    def place(self, mark: str) -> Place:
        """Raises `Misplaced` or `Unreadable`."""
        syntax = self._syntax
        start = syntax.text.index(mark)
        node = syntax.root.descendant_for_byte_range(start, start + len(mark))
        document = next((d for d in syntax.documents if d.body.start <= start < d.body.stop), None)
        if node is not None and document is not None:
            place = self._in_document(document, mark)
        elif node is not None and node.type in _LEAVES:
            place = Place(_LEAVES[node.type])
            self._settle_quoting(place, node)
            if place.quoting == "ansi" and "\\" not in syntax.text[start : node.end_byte]:
                place.quoting = "single"  # This way suits a shell that lacks $'...' too.
        else:
            raise Misplaced("is where the shell expands no variable")
        if place.quoting == "comment":
            return place
        if place.quoting != "single" and not place.document:
            dollar = syntax.text[:start].endswith("$") and not is_escaped(syntax.text, start - 1)
            if is_escaped(syntax.text, start) or (dollar and place.quoting != "ansi"):
                raise Misplaced("follows a \\ or a $, which needs a backslash before it")
        for child, parent in lineage(node):
            place.hazard = place.hazard or self._hazard(child, parent)
        self._flow.follow(place, mark, document)
        return place

    def _in_document(self, document: HereDocument, mark: str) -> Place:
        if document.quoted:
            return Place("open", document=document)
        body = self._syntax.text[document.body]
        try:
            for span in substitutions(body):
                if mark in body[span]:
                    place = Script(as_word(body[span])).place(mark)
                    if place.document:
                        raise Misplaced("is in a quoted here-document inside another")
                    return place
        except Unreadable:
            raise Unreadable(document.body.start) from None
        return Place("open")

    def _settle_quoting(self, place: Place, leaf: Node) -> None:
        """Decide from the nearest nodes whether it is quoted, and whether it is split."""
        split = None
        for child, parent in lineage(leaf):
            if parent.type in _SUBSTITUTIONS:
                place.keep_whole()
                return
            if parent.type == "expansion":
                if place.quoting in ("single", "ansi"):
                    raise Misplaced("is in single quotes inside ${...}")
                if leaf.type == "variable_name":
                    place.quoting = "open"
                place.keep_whole()
            elif split is None:
                if parent.type == "string" or _is_arithmetic(child, parent):
                    place.quoting = "open" if place.quoting in ("words", "word") else place.quoting
                split = _splits(child, parent)
        if not split:
            place.keep_whole()

    def _hazard(self, child: Node, parent: Node) -> str:
        """Why the shell itself would evaluate this child of this parent."""
        source = self._syntax.source
        operator = parent.child_by_field_name("operator")
        match parent.type:
            case "expansion" if not _DEFAULTS.match(source(parent)):
                return "is in a pattern or an offset of ${...}"
            case "binary_expression" | "unary_expression" if operator:
                test = next((p for _, p in lineage(parent) if p.type == "test_command"), parent)
                evaluated = _EVALUATED if source(test).startswith("[[") else {"-v", "-R"}
                return EVALUATED_HERE if source(operator) in evaluated else ""
            case "declaration_command":
                plain = re.match(r"""["']?\w+\+?=""", source(child))
                typed = any(re.match(r"-\w*[inaA]", source(word)) for word in parent.children)
                in_array = (value := child.child_by_field_name("value")) and value.type == "array"
                return EVALUATED_HERE if not plain or (typed and not in_array) else ""
            case "array" if source(child).startswith("["):
                return EVALUATED_HERE
            case "file_redirect" if source(parent).lstrip("0123456789")[1:2] == "&":
                is_target = child == parent.child_by_field_name("destination")
                return "follows >& or <&, where bash expands it twice" if is_target else ""
            case "unset_command":
                return EVALUATED_HERE
        names = (parent.child_by_field_name("name"), parent.child_by_field_name("variable"))
        is_name = parent.type != "command" and child in names
        return EVALUATED_HERE if is_name or _is_arithmetic(child, parent) else ""


def _splits(child: Node, parent: Node) -> bool | None:
    """Whether a bare word is split into several here; None if that is decided further out."""
    if parent.type == "file_redirect":
        return child != parent.child_by_field_name("destination")
    if parent.type in _SPLIT_IN:
        return True
    return False if parent.type.endswith(_WHOLE_IN) else None


def _is_arithmetic(child: Node, parent: Node) -> bool:
    if parent.type == "c_style_for_statement":
        return child != parent.child_by_field_name("body")
    return parent.type in ("arithmetic_expansion", "subscript") or parent.children[0].type == "(("

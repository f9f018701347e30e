"""From a command's text to its words, with a shell's quotes but none of its operators."""

import glob
import os
import re
from typing import NamedTuple

from toolcrib import ToolError

# shlex forgets what was quoted, and so cannot tell `*` from `'*'`, or `|` from `'|'`.
_PIECE = re.compile(
    r"""(?P<space>[ \t]+)
      | '(?P<single>[^']*)'
      | "(?P<double>(?>[^"\\]|\\.)*+)"
      | \\(?P<escaped>.)
      | (?P<bare>[^ \t\r\n'"\\|&;<>()`$]+)
      | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_EXPANSION = re.compile(r"`|\$[\w{(]")


class Word(NamedTuple):
    text: str
    # The text with its quoted wildcards escaped.
    pattern: str


def split(command: str) -> list[Word]:
    words: list[Word] = []
    begun = False
    for piece in _PIECE.finditer(command.strip()):
        kind = piece.lastgroup or ""
        text = piece[kind]
        if kind == "space":
            begun = False
            continue
        if kind == "other":
            raise _refusal(text)
        if kind == "escaped" and text == "\n":
            continue
        if kind == "double":
            if found := _EXPANSION.search(re.sub(r"\\.", " ", text)):
                raise _refusal(found[0][0])
            text = re.sub(r'\\([$`"\\])', r"\1", text)
        if kind == "bare" and not begun:
            text = os.path.expanduser(text)
        so_far = words.pop() if begun else Word("", "")
        pattern = text if kind == "bare" else glob.escape(text)
        words.append(Word(so_far.text + text, so_far.pattern + pattern))
        begun = True
    return words


def _refusal(character: str) -> ToolError:
    if character in "'\"\\":
        return ToolError(f"The command has an unmatched {character}.", "invalid_arguments")
    return ToolError(
        f"There is no shell here, so {character!r} cannot pipe, redirect, chain or expand. Run "
        "one program a call, and put the character in single quotes if it is plain text.",
        "denied",
    )

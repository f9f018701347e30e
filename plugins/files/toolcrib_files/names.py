"""File names that are not UTF-8, in a form that a model can read and send back."""

import os
import re

_RAW_BYTE = re.compile("[\udc80-\udcff]")
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


def escaped(name: str) -> str:
    r"""The name with each byte that is not UTF-8 spelled as `\xe9`."""
    if name.isascii():
        return name
    return _RAW_BYTE.sub(lambda byte: f"\\x{ord(byte[0]) - 0xDC00:02x}", name)


def unescaped(text: str) -> str:
    """The reverse of `escaped`."""
    if os.sep == "\\":
        return text
    return _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), text)

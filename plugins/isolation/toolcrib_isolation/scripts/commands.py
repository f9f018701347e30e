"""Which words of a command are code: its name, and the program text of an interpreter."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

SHELL = "shell"


class _Interpreter(NamedTuple):
    names: str
    language: str
    # The options that take a program, and those that take some other value.
    programs: str
    values: str = ""
    # Its first operand: a script's `file`, the `program`, a `target` that the program follows,
    # or `data`.
    operand: Literal["file", "program", "target", "data"] = "file"


_INTERPRETERS = (
    _Interpreter("(ba|da|a|z|k)?sh|shell", SHELL, "-c", "-o -O --rcfile"),
    _Interpreter("su|runuser|flock", SHELL, "-c --command", "", "data"),
    _Interpreter("ssh", SHELL, "", "-b -c -D -E -F -i -J -l -L -o -p -R -S -W", "target"),
    _Interpreter(r"(i?python|pypy)[\d.]*", "python", "-c", "-W -X"),
    _Interpreter("node|nodejs|bun", "javascript", "-e -p -pe --eval --print", "-r --require"),
    _Interpreter("mongo|mongosh", "javascript", "--eval", "", "data"),
    _Interpreter("ruby", "ruby", "-e", "-I -r"),
    _Interpreter("perl", "perl", "-e -E", "-I -M"),
    _Interpreter("php", "php", "-r", "-d"),
    _Interpreter(r"lua(jit)?[\d.]*", "lua", "-e", "-l"),
    _Interpreter("rscript", "r", "-e"),
    _Interpreter("pwsh|powershell", "powershell", "-c -Command"),
    _Interpreter("[gmn]?awk", "awk", "-e --source", "-F -v", "program"),
    _Interpreter("g?sed", "sed", "-e --expression", "", "program"),
    _Interpreter("jq|yq", "jq", "", "--indent -L", "program"),
    _Interpreter("psql", "sql", "-c --command", "-d -h -p -U -v", "data"),
    _Interpreter("mysql|mariadb", "sql", "-e --execute", "-D -h -p -P -u", "data"),
    _Interpreter("sqlite3?|duckdb", "sql", "-c -cmd", "-separator", "target"),
)
_TAKE_A_PAIR = frozenset({"--arg", "--argjson", "--slurpfile", "--rawfile"})
# Each runs the command that follows it. These of its options take a value.
_WRAPPERS = {
    **dict.fromkeys(("builtin", "busybox", "command", "nohup", "setsid", "time"), ""),
    "doas": "-u",
    "env": "-u -C",
    "exec": "-a",
    "nice": "-n",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g",
    "timeout": "-s -k",
    "xargs": "-I -n -P -d -L",
    "coproc": "",
}
# What follows their names is a file, a pattern or text, even if it reads like an interpreter.
_RUN_NOTHING = re.compile(r"echo|printf|e?grep|which|type|ls|cat|cp|mv|rm|test|apt(-get)?|apk")


@dataclass
class Anatomy:
    """The parts that a command's words play, by index.

    Attributes:
        name: The word that names what runs, past any `sudo` or `env`.
        language: Its interpreter's, if it has one.
        programs: The program text that each word is a part of.
        script: The word that names the interpreter's file or module.
        options: The words that must stay whole, or a part of one would be taken for code.
        reads_program: Whether standard input is the interpreter's program.
    """

    name: int = 0
    language: str = ""
    programs: dict[int, str] = field(default_factory=dict)
    script: int | None = None
    options: set[int] = field(default_factory=set)
    reads_program: bool = False


def base_name(word: str) -> str:
    return word.rpartition("/")[2].lower()


def anatomy_of(words: list[str]) -> Anatomy:
    name = _past_wrappers(words)
    anatomy = Anatomy(name, options=set(range(name)))
    if name >= len(words) or _RUN_NOTHING.fullmatch(base_name(words[name])):
        return anatomy
    for index in range(name, len(words)):
        for interpreter in _INTERPRETERS:
            if re.fullmatch(interpreter.names, base_name(words[index])):
                found = Anatomy(name, interpreter.language, options=set(range(name)))
                _read(found, interpreter, words, index + 1)
                # Further on, as in `kubectl exec -- sh -c`, it may be just a word.
                if index == name or _is_invoked(interpreter, found, words, index):
                    return found
    return anatomy


def _is_invoked(interpreter: _Interpreter, found: Anatomy, words: list[str], index: int) -> bool:
    if words[index - 1] in ("--", "-exec", "run"):
        return True
    by_option = found.programs and interpreter.operand in ("file", "data")
    return bool(by_option) or (found.reads_program and interpreter.operand != "target")


def _past_wrappers(words: list[str]) -> int:
    index = 0
    while index < len(words) and (wrapper := base_name(words[index])) in _WRAPPERS:
        if wrapper == "command" and words[index + 1 : index + 2] in (["-v"], ["-V"]):
            break
        index += 1
        while index < len(words) and re.match(r"-|\w+=", words[index]):
            index += 1 + (words[index] in _WRAPPERS[wrapper].split())
        index += wrapper == "timeout"
    return index


def _read(anatomy: Anatomy, interpreter: _Interpreter, words: list[str], index: int) -> None:
    programs, values = interpreter.programs.split(), interpreter.values.split()
    operands: list[int] = []
    from_file = False
    while index < len(words) and not (operands and interpreter.operand == "file"):
        word = words[index]
        if word == "-" or not word.startswith("-") or (operands and interpreter.names == "ssh"):
            operands.append(index)
            index += 1
            continue
        option, attached = _option(word, [*programs, *values])
        last = index + (2 if word in _TAKE_A_PAIR else bool(option and not attached))
        if option in programs and interpreter.language == SHELL and not word.startswith("--"):
            last, attached = index + 1, ""  # Its other options may follow the c.
        anatomy.options.update(range(index, last + 1))
        if option in programs and last < len(words):
            anatomy.programs[last] = attached or words[last]
            if interpreter.operand == "file" and option == "-c":
                return
        if (interpreter.language, word) == (SHELL, "-s"):
            anatomy.reads_program = True
            return
        from_file |= word in ("-f", "--file", "--from-file")
        index = last + 1
    if interpreter.operand == "target" and operands[1:]:
        text = " ".join(words[i] for i in operands[1:])
        anatomy.programs.update(dict.fromkeys(operands[1:], text))
    if interpreter.operand in ("data", "target"):
        anatomy.options.update(operands)
    if anatomy.programs or from_file:
        return
    if interpreter.operand == "program":
        anatomy.programs.update({i: words[i] for i in operands[:1]})
    elif interpreter.operand == "file" and operands and words[operands[0]] not in _STDIN:
        anatomy.script = operands[0]
    else:
        anatomy.reads_program = True


_STDIN = ("-", "/dev/stdin")


def _option(word: str, known: list[str]) -> tuple[str, str]:
    """The known option in a word such as `-uc` or `--eval=1`, and a value attached to it."""
    name, _, value = word.partition("=")
    if name in known:
        return name, value
    if not word.startswith("--"):
        for position, letter in enumerate(word[1:], 2):
            if f"-{letter}" in known:
                return f"-{letter}", word[position:]
    return "", ""

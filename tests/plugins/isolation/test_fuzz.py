"""Seeded fuzzing of templates, against real shells. TOOLCRIB_FUZZ_SEED tries other cases."""

import os
import random
import re
import subprocess
from itertools import islice

import pytest

from toolcrib import Arg, Tool, Toolbox

SEED = int(os.environ.get("TOOLCRIB_FUZZ_SEED", "0"))
X = "{{ .x }}"
SHELLS = ["/bin/sh", "/bin/bash"]
PIECES = [
    *"'\"`$\\ \t\n\r*?[]{}()<>|&;#~!=%-aZ0é東😀\x01\x7f\x81",
    *("$(>pwned)", "`>pwned`", "a[$(>pwned)]", "${HOME}", "\nEOF\n", X, "zq0z", "ā", "\\\n"),
]
# Each is a command that prints what `expected` makes of the value.
CONTEXTS = [
    ("printf '<%s>' '@'", lambda v: f"<{v}>"),
    ('printf "<%s>" "a@\\"b"', lambda v: f'<a{v}"b>'),
    ("printf %s \"$(printf '<%s>' @)\"", lambda v: f"<{v}>"),
    ("printf %s \"$(printf %s \"$(printf '<%s>' '@')\")\"", lambda v: f"<{v}>"),
    ("v=@; printf '<%s>' \"$v\"", lambda v: f"<{v}>"),
    ("cat <<EOF\n<@>\nEOF", lambda v: f"<{v}>\n"),
    ("cat <<'EOF'\n$a<@>\\\nEOF", lambda v: f"$a<{v}>\\\n"),
    ("cat <<-EOF\n\t$(printf '<%s>' @)\n\tEOF", lambda v: f"<{v}>\n"),
    ("printf '<%s>' . @", lambda v: "".join(f"<{w}>" for w in [".", *re.findall("[^ \t\n]+", v)])),
    (": # it's @", lambda v: ""),
]
WRAPPERS = [
    "%s",
    "if true; then\n%s\nfi",
    "f() {\n%s\n}; f",
    "(\n%s\n)",
    "case a in a)\n%s\n;; esac",
]
TOKENS = [
    *(
        "@",
        "@",
        "@",
        "'@'",
        '"@"',
        " ",
        " ",
        " ",
        "\n",
        "; ",
        "'",
        '"',
        "`",
        "\\",
        "\\\n",
        "#",
        "$",
    ),
    *("a", "é", "=", "$a", "${a}", "${a:-", "}", "{", "$(", "(", ")", "$((", "))", "$'", "[", "]"),
    *(
        "echo ",
        "$(echo ",
        "; echo ",
        "\necho ",
        "a=",
        " | cat",
        " && ",
        "\\\\",
        "\\'",
        '\\"',
        "\\ ",
    ),
    *("\ncat <<E\n", "\ncat <<'E'\n", "\ncat <<-E\n\t", "\nE\n", "\nE\n", "E", "<<<", " | sh"),
    *(
        "\n[[ ",
        " ]]",
        " -eq ",
        " -v ",
        "\n[ ",
        " ]",
        "a[",
        "]=",
        "\nexport b= ",
        "\nfor a in ",
        "$[",
    ),
    *("; do echo $a; done", "\ncase ", " in ", ";; esac", "\nsh -c ", "\nbash -c ", "${a/", "\n(("),
]
PLAIN = "%Plain"
# One word, so that it goes where PLAIN goes, split or not.
HOSTILE = "z[$(>pwned)]'\"`>pwned`;>pwned;*)}#"


def call(content, value, folder):
    tool = Tool("script", args=[Arg("x")], content=content, runner="process", timeout=60)
    with Toolbox([tool], root=folder) as box:
        return box.call("script", {"x": value})


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("rounds", [15, pytest.param(200, marks=pytest.mark.slow)])
def test_any_value_arrives_as_its_context_promises(tmp_path, shell, rounds):
    chance = random.Random(SEED + rounds)
    (tmp_path / "a").touch()
    for _ in range(rounds):
        value = "".join(chance.choices(PIECES, k=chance.randrange(12)))
        chosen = chance.choices(CONTEXTS, k=6)
        body = "\n".join(chance.choice(WRAPPERS) % command for command, _ in chosen)
        result = call(f"#!{shell}\n{body}".replace("@", X), value, tmp_path)
        assert result.ok, (body, value, result.text)
        assert result.value["stdout"] == "".join(expect(value) for _, expect in chosen), body
        assert not (tmp_path / "pwned").exists()


def disagreement(shell, soup, folder):
    """How a template goes wrong; "" if it works; None if it is refused, or was never a script."""
    script = f"#!{shell}\n{soup}\n"
    pasted = subprocess.run(
        [shell, "-c", script.replace("@", PLAIN)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        cwd=folder,
        env={"PATH": os.environ["PATH"]},
    )
    # $$ differs from run to run, and $'...' from one sh to another.
    varies = "$$" in soup or (shell == "/bin/sh" and "$'" in soup)
    is_comparable = not (pasted.returncode or pasted.stderr or varies)
    for value in (PLAIN, HOSTILE):
        result = call(script.replace("@", X), value, folder)
        if (folder / "pwned").exists():
            (folder / "pwned").unlink()
            return "the value ran"
        if result.error and result.error.kind in ("not_configured", "invalid_arguments"):
            return None
        if result.error and "script raised" in result.error.message:
            return result.text
        if is_comparable:
            expected = pasted.stdout.replace(PLAIN, value)
            if not result.ok or result.value["stdout"] != expected:
                return f"{result.text}, and not {expected!r}"
    return None if pasted.returncode else ""


def soups(seed):
    chance = random.Random(seed)
    while True:
        tokens = chance.choices(TOKENS, k=chance.randrange(2, 9))
        tokens.insert(chance.randrange(len(tokens)), "@")
        yield chance.choice(SHELLS), "echo " + "".join(tokens)


@pytest.mark.slow
def test_any_template_is_refused_or_means_what_pasting_would(tmp_path):
    outcomes = {case: disagreement(*case, tmp_path) for case in islice(soups(SEED), 600)}
    assert {case: fault for case, fault in outcomes.items() if fault} == {}
    assert list(outcomes.values()).count("") > 60


@pytest.mark.parametrize("soup", ["echo $' @ a'", 'echo @\\\n#"@"', "echo a\\ #@", "echo @$a@"])
@pytest.mark.parametrize("shell", SHELLS)
def test_what_fuzzing_has_found(tmp_path, shell, soup):
    assert not disagreement(shell, soup, tmp_path)


def test_dollar_quotes_leave_nothing_behind_in_a_shell_that_lacks_them(tmp_path):
    assert call(f"echo $'<{X}>'", "v", tmp_path).value["stdout"].endswith("<v>\n")

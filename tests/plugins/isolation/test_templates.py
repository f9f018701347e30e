"""A value is never code. Each script here runs in a real shell."""

import json

import pytest

from toolcrib import Arg, Tool, Toolbox

X = "{{ .x }}"
HOSTILE = "a  'b' \"c\" $(>pwned) `>pwned` ${HOME} \\n * ; >pwned\nEOF\né"
BASH = "#!/bin/bash\n"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "a_file_for_globs").touch()

    def call(content, value, type="str", **arg):
        tool = Tool("script", args=[Arg("x", type=type, **arg)], content=content, runner="process")
        with Toolbox([tool], root=tmp_path) as box:
            result = box.call("script", {} if value is None else {"x": value})
        assert not (tmp_path / "pwned").exists()
        return result

    return call


@pytest.fixture
def output(run):
    def call(*arguments, **options):
        result = run(*arguments, **options)
        assert result.ok, result.text
        return result.value["stdout"]

    return call


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("printf %s '<@>'", "<@>"),
        ('printf %s "<@>"', "<@>"),
        ("printf %s 'it'\\''s @'", "it's @"),
        ("printf %s \"it's '@'\"", "it's '@'"),
        ("printf %s \"$(printf '<%s>' @)\"", "<@>"),
        ("printf %s \"$(printf '<%s>' '@' \"@\")\"", "<@><@>"),
        ("printf %s \"`printf '<%s>' @`\"", "<@>"),
        ('v=@; export w=@; printf %s "$v$w"', "@@"),
        ('printf %s "${unset:-@}" ${unset:-@}', "@@"),
        ('v=1; printf %s "$v@ \\$@ $ @"', "1@ $@ $ @"),
        ('printf %s "é東京" "\n# @"', "é東京\n# @"),
        ('case @ in "$ARG_X") printf same;; esac', "same"),
        ('[ @ = "$ARG_X" ] && printf same', "same"),
        ("cat <<EOF\n<@>\nEOF", "<@>\n"),
        (
            "cat <<EOF\n\\$1 '@' \"@\"\nEOF is not the end @\nEOF",
            "$1 '@' \"@\"\nEOF is not the end @\n",
        ),
        ("cat <<EOF\n  $(printf '<%s>' @) `printf '<%s>' '@'`\nEOF", "  <@> <@>\n"),
        ("cat <<'EOF'\n$HOME `x` \\ $@ \\@\\\nEOF", "$HOME `x` \\ $@ \\@\\\n"),
        ('cat <<-"EOF" | cat\n\t$a @\n\tEOF\ncat <<\\B\n@\nB', "$a @\n@\n"),
        ("v=$(cat <<'EOF'\n<@>\nEOF\n)\nprintf %s \"$v\"", "<@>"),
        (BASH + "printf %s $'\\t@\\t'; cat <<< @", "\t@\t@\n"),
        (BASH + '[[ "$ARG_X" == @ ]] && printf same', "same"),
        ("python3 -c 'import sys; print(sys.argv[1])' '@'", "@\n"),
        ("sh -c 'printf %s \"$1\"' sh '@'", "@"),
    ],
)
def test_a_quoted_value_arrives_exactly(output, content, expected):
    assert output(content.replace("@", X), HOSTILE) == expected.replace("@", HOSTILE)


@pytest.mark.parametrize(
    ("content", "value", "expected"),
    [
        ("printf '<%s>' @", "get  pods", "<get><pods>"),
        ("printf '<%s>' @", "* $(>pwned) 'a b' ~ ;", "<*><$(>pwned)><'a><b'><~><;>"),
        ("printf '<%s>' a @ b", "", "<a><b>"),
        ("set -u; printf '<%s>' a @ b", None, "<a><b>"),
        ("printf '<%s>' --ns=@ a@b", " p q", "<--ns=><p><q><a><p><qb>"),
        ("IFS=,; printf '<%s>' @ a_*", "p,q *", "<p,q><*><a_file_for_globs>"),
        ('for w in @; do printf "<$w>"; done', "p\nq", "<p><q>"),
        ("printf '<%s>' 2>/dev/null @", "p q", "<p><q>"),
        ("printf hi > @; cat 'p q'", "p q", "hi"),
    ],
)
def test_a_bare_value_is_split_into_words_and_no_more(output, content, value, expected):
    assert output(content.replace("@", X), value) == expected


def test_other_types_have_a_form_for_each_context(output):
    items = ["a b", "", "it's", 2]
    assert output(f"printf '<%s>' {X}", items, "array") == "<a b><><it's><2>"
    for content in ("printf %s {{ .x | toJson }}", "printf %s '{{.x|toJson}}'", 'echo "$ARG_X"'):
        assert json.loads(output(content, items, "array")) == items
    assert json.loads(output("printf %s {{ .x | toJson }}", HOSTILE)) == HOSTILE
    assert output(f"echo $(({X} * 2)) {X}", -21, "int") == "-42 -21\n"
    assert output(f"if {X}; then echo {X}; fi", True, "bool") == "true\n"
    assert output(f"{X} hi", "echo", options=["echo", "printf"]) == "hi\n"


PROGRAMS = [
    ("python3 -c \"print('@')\"", 'say "hi" $5 {a}', "'); open('pwned', 'w'); ('"),
    ("python3 -uc 'print(\"@\")'", "it's", '" + str(open("pwned", "w")) + "'),
    ("python3 -c \"print(f'@')\"", "a b", '{open("pwned", "w")}'),
    ("env A=1 timeout 60 python3 -c \"print('@')\"", "a", "\\"),
    ("python3 <<EOF\nprint('''@''')\nEOF", '"\n"', "'''"),
    ("cat <<'EOF' | python3 -\n# it's\nprint(\"@\")\nEOF", "'", '"'),
    ("echo \"print('@')\" | python3", "a", "'"),
    ("cat > s.py <<EOF\nprint('@')\nEOF\npython3 ./s.py", "a", "'"),
    ("#!/usr/bin/env python3\n# {{ .nothing }}\nprint('@')", '"$a"', "a\nb"),
    ("sh -c \"echo '@'\"", '"$(>pwned)"', "'; >pwned; '"),
    ("bash -ec 'echo \"@\"'", "it's", "$(>pwned)"),
    ("sh -c 'echo @'", "a b/c", "a; >pwned"),
    ("awk 'BEGIN { print \"@\" }'", "it's", '" > "pwned'),
    ("echo a | sed 's|a|@|'", "/p/q", "b|w pwned"),
    ("perl -le 'print \"@\"'", "a b", "@{[`>pwned`]}"),
]


@pytest.mark.parametrize(("content", "fine", "escape"), PROGRAMS)
def test_a_value_that_could_end_an_inner_literal_is_refused(run, output, content, fine, escape):
    content = content.replace("@", X)
    assert output(content, fine) == f"{fine}\n"
    error = run(content, escape).error
    assert error.kind == "invalid_arguments" and "ARG_X" in error.message


def test_the_refusal_shows_a_way_that_takes_any_text(run, output):
    assert 'os.environ["ARG_X"]' in run(f"python3 -c \"print('{X}')\"", "'").error.message
    assert output("python3 -c 'import os; print(os.environ[\"ARG_X\"])'", HOSTILE) == HOSTILE + "\n"


def test_numbers_and_booleans_are_literals_of_the_inner_program(output):
    content = f'python3 -c "v = {X}; print(repr(v))"'
    assert output(content, False, "bool") == "False\n"
    assert output(content, -0.5, "float") == "-0.5\n"
    assert output(content, None, "int") == "None\n"


def test_json_is_a_literal_of_the_inner_program(output):
    value = [HOSTILE, True, None, {"k": 1.5}, "😀"]
    content = 'python3 -c "import json; print(json.dumps({{ .x | toJson }}))"'
    assert json.loads(output(content, value, "array")) == value


UNSAFE = [
    "@",
    "sudo -u nobody @ --help",
    "echo $(@)",
    'eval "echo @"',
    'eval "$(echo @)"',
    "trap 'echo @' EXIT",
    ". @",
    'sh -c "@"',
    "sh @",
    "python3 @",
    "python3 -m @",
    'python3 -c "print(@)"',
    "python3 -c \"print('$(echo @)')\"",
    "python3 -c \"print('\\\\@')\"",
    "kubectl exec pod -- sh -c @",
    "echo @ | sh",
    'sh -c "python3 -c \'print(\\"@\\")\'"',
    "#!/usr/bin/env tclsh\nputs {@ }",
    "echo $((@ + 1))",
    "cat <<EOF\n$((@))\nEOF",
    "cat <<EOF\n  ${a:@}\nEOF",
    "[[ @ -gt 1 ]]",
    "[ -v @ ]",
    "a[@]=1",
    "a=([@]=1)",
    "declare -i n=@",
    "export @",
    "let n=@",
    "read @",
    "printf @ more",
    "echo hi >&@",
    "echo $@",
    'echo "\\@"',
    "echo \"${a:-'@'}\"",
    "cat <<@\nhi\n@",
    "echo 'unclosed @",
]


@pytest.mark.parametrize("content", UNSAFE)
def test_a_context_that_cannot_be_made_safe_is_refused_before_anything_runs(run, content):
    shebang, _, rest = content.partition("\n") if content.startswith("#!") else ("", "", content)
    error = run(f"{shebang}\n>pwned\n{rest}".replace("@", X), "a").error
    assert error.kind == "not_configured" and "line " in error.message


@pytest.mark.parametrize("text", ["{{ .y }}", "{{ .x | upper }}", "{{ if .x }}", "{{ x }}"])
def test_an_unknown_placeholder_is_refused_unless_it_is_in_a_comment(run, output, text):
    error = run(f">pwned\necho '{text}'", "a").error
    assert error.kind == "not_configured" and f"{text}, on line 2" in error.message
    assert output(f"# {text} {X}\necho hi # it's {text}", "\n>pwned") == "hi\n"


def test_braces_that_belong_to_the_script_are_kept(output):
    content = """echo '{{ "{{" }}.State}} {"a":{"b":1}} {{print}} {{{ .x }}}'"""
    assert output(content, "v") == '{{.State}} {"a":{"b":1}} {{print}} {v}\n'


@pytest.mark.parametrize(
    "content",
    [
        "\n#!/bin/bash\necho ${BASH_VERSION:+bash} @\n    ",
        "\ufeff#!/bin/bash\r\necho ${BASH_VERSION:+bash} @\r\n",
        "\n    #!/usr/bin/env bash\n    cat <<EOF\n    ${BASH_VERSION:+bash} @\n    EOF\n    ",
    ],
)
def test_a_script_runs_as_it_was_saved(output, content):
    assert output(content.replace("@", X), "ok") == "bash ok\n"


def test_values_past_a_limit_are_refused(run, output):
    assert output(f"printf %s '{X}' | wc -c", "a" * 128_000).strip() == "128000"
    for value in ("a" * 128_001, "a\0b", "a " * 4_001):
        assert run(f">pwned; echo {X}", value).error.kind == "invalid_arguments"


def test_two_arguments_cannot_share_a_variable():
    tool = Tool("t", args=[Arg("a-b"), Arg("a_b")], content="true", runner="process")
    with Toolbox([tool]) as box:
        assert "would both be ARG_A_B" in box.call("t").error.message

import shutil
import subprocess

import pytest


@pytest.fixture
def box(open_box, root):
    (root / "src").mkdir()
    (root / "src/app.py").write_text("import os\n# TODO: a|b $5\n")
    (root / "notes.txt").write_text("pear,2\napple,1\napple,1\n")
    (root / "two words.txt").write_text("x\n")
    (root / ".hidden.txt").write_text("h\n")
    (outside := root.parent / "outside").mkdir()
    (outside / "private.txt").write_text("PRIVATE\n")
    (root / "src/file_link").symlink_to(outside / "private.txt")
    (root / "src/folder_link").symlink_to(outside)
    return open_box("run_bash_safe")


def call(box, command):
    return box.call("run_bash_safe", {"command": command})


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        "ls",
        "ls -1a src",
        "cat -n notes.txt 'two words.txt'",
        r"cat two\ words.txt",
        "wc -l *.txt",
        "cat s*/a??.[a-z]y",
        "echo '*.txt' \"a  b\" no*match",
        "head -2 notes.txt",
        "tail -n1 notes.txt",
        "tail -n +2 notes.txt",
        "grep -rn TODO --include='*.py' .",
        "grep 'a|b $5' src/app.py",
        'grep -E "^import|5$" src/app.py',
        "grep -c -e apple -e /etc notes.txt",
        "grep -- -x notes.txt",
        "grep /no/such/path notes.txt",
        "sort -t, -k2 -nr notes.txt",
        "uniq -c notes.txt",
        "cut -d , -f 1 notes.txt",
        "diff -u notes.txt src/app.py",
        r"find . -type f \( -name '*.py' -o -name -delete \)",
        "find src -maxdepth 1 ! -newer notes.txt",
        "cat absent.txt",
        "basename /etc/hosts",
        "date -u +%Z",
        "pwd",
    ],
)
def test_it_answers_as_a_shell_would(box, root, command):
    expected = subprocess.run(
        [shutil.which("bash"), "-c", command], cwd=root, capture_output=True, text=True
    )
    result = box["run_bash_safe"](command)
    assert (result["return_code"], result["stdout"]) == (expected.returncode, expected.stdout)


WRITES_OR_STARTS = [
    "rm notes.txt",
    "sh -c 'touch made'",
    "env touch made",
    "xargs touch",
    "awk 'BEGIN { system(\"touch made\") }'",
    "sed -i s/a/b/ notes.txt",
    "git init",
    "/bin/ls",
    "./ls",
    "A=1 ls",
    "find . -delete",
    "find . -name x -o -delete",
    r"find . -exec touch made \;",
    r"find . -execdir touch made \;",
    "find . -fprint made",
    "find . -fls made",
    "sort -o made notes.txt",
    "sort -nomade notes.txt",
    "sort notes.txt --out=made",
    "sort --compress-program=touch notes.txt",
    "sort -T . notes.txt",
    "uniq notes.txt made",
    "uniq -- notes.txt made",
    "diff -l notes.txt notes.txt",
    "date tomorrow-ish",
    "date -s tomorrow-ish",
    "tail -f notes.txt",
    "ls; touch made",
    "ls && touch made",
    "ls & touch made",
    "ls | tee made",
    "ls > made",
    "ls\ntouch made",
    "echo $(touch made)",
    'echo "$(touch made)"',
    "echo `touch made`",
    "echo $HOME",
]
READS_OUTSIDE = [
    "cat ../outside/private.txt",
    "cat OUTSIDE/private.txt",
    "cat -- ../outside/private.txt",
    "cat src/file_link",
    "cat src/folder_link/private.txt",
    "ls src/folder_link/..",
    "ls ..",
    "ls ~",
    "cat ../outside/*",
    "cat < ../outside/private.txt",
    "head -1 ../outside/private.txt",
    "grep -e P ../outside/private.txt",
    "grep ../outside/private.txt -e P",
    "grep --rege=P ../outside/private.txt",
    "grep -f ../outside/private.txt notes.txt",
    "grep --exclude-from=../outside/private.txt x notes.txt",
    "grep -R PRIVATE .",
    "ls -RL",
    "du -L",
    "diff src src",
    "diff --from-file=../outside/private.txt notes.txt",
    "find ../outside",
    "find -L .",
    "find . -follow",
    "find . -newer ../outside/private.txt",
    "find -files0-from notes.txt",
    "wc --files0-from=notes.txt",
    "sort --files0-from=notes.txt",
    "sha256sum -c notes.txt",
    "date -f ../outside/private.txt",
]


@pytest.mark.parametrize("command", WRITES_OR_STARTS + READS_OUTSIDE)
def test_it_refuses(box, root, command):
    before = snapshot(root.parent)
    result = call(box, command.replace("OUTSIDE", str(root.parent / "outside")))

    assert result.error.kind == "denied"
    assert snapshot(root.parent) == before


@pytest.mark.parametrize(
    "command",
    [
        "grep -r PRIVAT .",
        "find . -type f",
        "ls -R",
        "du -a",
        "cat src/*",
        "cat src/*/*",
        "echo ../*/* src/folder_link/* */../../*/*",
    ],
)
def test_walks_and_wildcards_do_not_follow_a_link_out(box, command):
    result = call(box, command)
    assert result.ok
    assert "private" not in result.text.lower()


def test_a_files_name_is_never_an_option(box, root):
    (root / "-omade").write_text("z\n")
    assert box["run_bash_safe"]("sort *made")["stdout"] == "z\n"
    assert not (root / "made").exists()


def test_a_program_on_the_path_cannot_stand_in(open_box, root):
    (root / "ls").write_text("#!/bin/sh\necho impostor\n")
    (root / "ls").chmod(0o755)
    assert open_box(environ={"PATH": str(root)})["run_bash_safe"]("ls")["stdout"] == "ls\n"


def test_a_refusal_says_what_is_allowed(box):
    assert "grep, head" in call(box, "rg x").text
    assert "Allowed here: -c -n" in call(box, "head -z").text
    assert "single quotes" in call(box, "grep a|b notes.txt").text


@pytest.mark.parametrize("command", ["", "  ", "cat 'open", "echo " + "x" * 20_000], ids=len)
def test_malformed_commands(box, command):
    assert call(box, command).error.kind == "invalid_arguments"


def test_wildcards_that_multiply_are_refused(box, root):
    for name in "abcdefghij":
        (root / name).mkdir()
    assert "Narrow them" in call(box, "echo " + "*/../" * 20 + "*").text


def test_it_runs_in_plan_mode_until_a_program_is_added(open_box, root):
    assert call(open_box(mode="plan"), "ls").ok

    settings = {"run_bash_safe": {"extra_programs": ["touch"]}}
    assert call(open_box(mode="plan", settings=settings), "ls").error.kind == "denied"
    box = open_box(settings=settings)
    assert box.tools["run_bash_safe"].risk == 2
    assert "touch" in box.tools["run_bash_safe"].description
    assert call(box, "touch made").ok
    assert (root / "made").exists()

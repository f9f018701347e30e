"""list_directory, directory_tree, find_files, and what git ignores."""

import os
import random
import shutil
import subprocess
import sys

import pytest

PROJECT = {
    "README.md": "hello",
    "setup.py": "",
    "src/App.PY": "",
    "src/lib/util.py": "",
    "src/lib/[id].js": "",
    "src/.hidden.py": "",
    ".config/a.py": "",
}


def found(box, pattern="**/*", **arguments):
    files = box["find_files"](pattern=pattern, max_results=10_000, **arguments)["files"]
    return [file["path"] for file in files]


def test_list_directory(box, make, root):
    make(PROJECT)
    assert box["list_directory"]() == {
        "path": str(root),
        "items": [
            {"name": "README.md", "type": "file", "size": 5},
            {"name": "setup.py", "type": "file", "size": 0},
            {"name": "src", "type": "directory", "size": None},
        ],
        "truncated": False,
    }
    assert box["list_directory"](show_hidden=True)["items"][0]["name"] == ".config"


def test_the_tree_goes_as_deep_as_asked_and_no_deeper(box, make):
    make(PROJECT)
    result = box["directory_tree"](max_depth=2)
    assert result["tree"].splitlines() == [
        "root/",
        "├── src/",
        "│   ├── lib/",
        "│   └── App.PY",
        "├── README.md",
        "└── setup.py",
    ]
    assert (result["directory_count"], result["file_count"]) == (2, 3)
    assert ".hidden.py" in box["directory_tree"](show_hidden=True)["tree"]


def test_one_big_folder_does_not_crowd_out_the_tree(box_with, make):
    make({**{f"big/{n:03}": "" for n in range(300)}, "small/a": "", "z": ""})
    result = box_with()["directory_tree"]()
    assert result["truncated"] and "… 100 more" in result["tree"] and "── a" in result["tree"]
    small = box_with(max_chars=1000)["directory_tree"]()
    assert len(small["tree"]) < 1100 and "└── z" in small["tree"] and "Not all" in small["note"]


def test_find_files_has_airtrain_s_keys(box, make, root):
    make(PROJECT)
    assert box["find_files"](directory="src", pattern="*") == {
        "success": True,
        "directory": str(root / "src"),
        "pattern": "*",
        "files": [
            {"path": "src/App.PY", "name": "App.PY", "type": "file", "size": 0},
            {"path": "src/lib", "name": "lib", "type": "dir", "size": None},
        ],
        "count": 2,
        "truncated": False,
    }


@pytest.mark.parametrize(
    ("pattern", "arguments", "paths"),
    [
        ("*.py", {}, ["setup.py"]),
        ("**/*.py", {}, ["setup.py", "src/App.PY", "src/lib/util.py"]),
        ("**/*.py", {"case_sensitive": True}, ["setup.py", "src/lib/util.py"]),
        ("*/*.py", {"show_hidden": True}, [".config/a.py", "src/.hidden.py", "src/App.PY"]),
        (".config/*", {}, [".config/a.py"]),
        ("./*.{md,py}", {}, ["README.md", "setup.py"]),
        ("**/", {}, ["src", "src/lib"]),
        ("src/**/**/u?il.[o-q]y", {}, ["src/lib/util.py"]),
        ("src/lib/**", {}, ["src/lib/[id].js", "src/lib/util.py"]),
        ("**/[[]id].js", {}, ["src/lib/[id].js"]),
        ("**/[id].js", {}, ["src/lib/[id].js"]),
        ("*a" * 40 + "b", {}, []),
    ],
)
def test_globs(box, make, pattern, arguments, paths):
    make({**PROJECT, "a" * 200: ""})
    assert found(box, pattern, **arguments) == paths


@pytest.mark.parametrize("pattern", ["", "{1..99999999}", "{a,b}" * 30, "a" * 5000, "/etc/*"])
def test_a_pattern_past_a_limit_is_refused(refusal, pattern):
    assert refusal("find_files", pattern=pattern).kind == "invalid_arguments"


@pytest.mark.parametrize(
    ("tool", "key", "arguments"),
    [
        ("list_directory", "items", {}),
        ("find_files", "files", {}),
        ("search_term", "matches", {"term": "x"}),
    ],
)
@pytest.mark.parametrize("limit", [7, 1000])
def test_pages_give_everything_once(box_with, make, tool, key, arguments, limit):
    make({f"file-{n}": "x\nx\n" for n in range(35)})
    everything = box_with()[tool](**arguments)[key]
    small, items = box_with(max_chars=1000)[tool], []
    while (page := small(**arguments, max_results=limit, offset=len(items)))["truncated"]:
        items += page[key]
        assert f"offset={len(items)}" in page["note"]
    assert items and page[key] and items + page[key] == everything


def test_a_full_page_is_whole_json(box, make):
    make({"a": ('"\\' * 190 + "\n") * 3000})
    result = box.call("search_term", {"term": '"', "max_results": 9999, "max_context_lines": 50})
    assert result.value["truncated"] and "left out" not in result.text


@pytest.mark.parametrize("name", ["-rf", "~", "a b", "new\nline", "東京", "back\\xe9slash"])
def test_a_name_that_is_found_can_be_read(box, make, name):
    make({name: "content"})
    assert box["read_file"](path=found(box)[0]) == "content"


@pytest.mark.skipif(sys.platform != "linux", reason="names are always Unicode here")
def test_a_name_that_is_not_utf8_can_be_sent_back(box, make):
    make({os.fsdecode(b"caf\xe9/a"): "content"})
    assert found(box) == ["caf\\xe9", "caf\\xe9/a"]
    assert box["read_file"](path="caf\\xe9/a") == "content"


def test_walks_skip_what_git_ignores_and_say_so(box, make):
    make({".gitignore": "\ufeffbuild/\r\n*.log\r\n", "build/a": "x", "b.log": "x", ".git/c": "x"})
    assert found(box, show_hidden=True) == [".gitignore"]
    assert box["directory_tree"]()["tree"] == "root/"
    assert "include_ignored" in box["search_term"](term="x")["note"]
    assert found(box, include_ignored=True) == ["b.log", "build", "build/a"]
    assert found(box, directory="build") == ["build/a"]


def test_a_broken_or_costly_rule_spoils_nothing(box, make):
    rules = b"[x\n[z-a]\n!\n/\ncaf\xe9\n" + b"*a" * 50 + b"b\n" + b"**/" * 50 + b"b\n*.log"
    make({".gitignore": rules, "a" * 200: "", "[x": "", "c.log": ""})
    assert found(box) == ["[x", "a" * 200]


def test_a_repository_inside_another_has_its_own_rules(box, make):
    make({".gitignore": "*.a", "in/.git/info/exclude": "*.b", "in/x.a": "", "in/x.b": ""})
    assert found(box) == ["in", "in/x.a"]


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize("seed", range(40))
def test_git_agrees_on_what_is_ignored(box, make, root, seed):
    chance = random.Random(seed)
    folders, names = ["a", "b", "c.d"], ["x", "y.o", "z.c", "A", "#n", "s p"]
    words = [*folders, *names, "*", "**", "*.o", "?", "[a-x]", "[!a]", "\\#n", "*.*"]
    words += ["#n", "[[:upper:]]", "[]x]", "[^b-]", "s\\ p", "x\\", "[\\a]", "[!-a]"]

    def rule():
        body = "/".join(chance.choices(words, k=chance.choice([1, 1, 2, 3])))
        return chance.choice(["", "", "!", "/", "!/"]) + body + chance.choice(["", "", "/", " "])

    def folder():
        return "".join(f"{name}/" for name in chance.choices(folders, k=chance.randrange(4)))

    make({folder() + chance.choice(names): "" for _ in range(30)} | {"a/x": ""})
    make({f"{where}.gitignore": "\n".join(rule() for _ in range(5)) for where in ("", "a/")})
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q"], cwd=root, env=environ, check=True)
    command = ["git", "ls-files", "-z", "--others", "--exclude-standard"]
    kept = subprocess.check_output(command, cwd=root, env=environ, text=True).split("\0")[:-1]
    ours = [path for path in found(box, show_hidden=True) if (root / path).is_file()]
    rules = [(root / where / ".gitignore").read_text() for where in ("", "a")]
    assert sorted(ours) == sorted(kept), rules
    if below := [path for path in kept if path.startswith("a/")]:
        ours = [p for p in found(box, show_hidden=True, directory="a") if (root / p).is_file()]
        assert sorted(ours) == sorted(below), rules

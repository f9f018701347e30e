import os

import pytest


@pytest.fixture
def go(box, make):
    make({"a/note": "in a", "a/b/note": "in b"})
    return lambda action, directory=None: box["terminal_navigation"](
        action=action, directory=directory
    )


def test_cd_moves_the_other_tools_and_not_the_process(box_with, box, go, root):
    before = os.getcwd()
    assert go("cd", "a") == {
        "success": True,
        "action": "cd",
        "previous_dir": str(root),
        "current_dir": str(root / "a"),
    }
    assert box["read_file"](path="note") == "in a"
    assert box["search_term"](term="in b")["matches"][0]["file"] == "b/note"
    assert (os.getcwd(), box_with().cwd) == (before, root)
    assert go("cd", "-")["current_dir"] == go("pwd")["current_dir"] == str(root)


def test_the_stack(go, refusal, root):
    go("pushd", "a")
    assert go("pushd", "b")["dir_stack"] == go("dirs")["dir_stack"] == [str(root), str(root / "a")]
    assert go("popd") == {
        "success": True,
        "action": "popd",
        "previous_dir": str(root / "a/b"),
        "current_dir": str(root / "a"),
        "dir_stack": [str(root)],
    }
    go("popd")
    assert "empty" in refusal("terminal_navigation", action="popd").message


@pytest.mark.parametrize("directory", [None, "absent", "a/note", "..", "-"])
def test_a_failed_move_changes_nothing(go, refusal, root, directory):
    refusal("terminal_navigation", action="pushd", directory=directory)
    assert (go("dirs")["current_dir"], go("dirs")["dir_stack"]) == (str(root), [])


def test_a_folder_that_is_gone_traps_no_one(go, root):
    go("pushd", "a")
    go("pushd", "b")
    (root / "a").rename(root / "moved")
    assert go("popd")["current_dir"] == str(root)


def test_the_place_and_the_stack_outlive_the_toolbox(crib, go, root):
    with crib.toolbox(["files:*"], root=root, session="s") as first:
        first["terminal_navigation"](action="pushd", directory="a")
    second = crib.toolbox(["files:*"], root=root, session="s")
    assert second["read_file"](path="note") == "in a"
    assert second["terminal_navigation"](action="popd")["current_dir"] == str(root)

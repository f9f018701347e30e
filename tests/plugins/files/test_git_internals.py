import subprocess

import pytest

from toolcrib_files import WriteFileTool


def git(folder, *words):
    subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize(
    "path",
    [
        ".git/hooks/pre-commit",
        "vendor/lib/.git/config",
        ".GIT/config",
        "worktree/.git",
        "shortcut/pre-commit",
        "settings",
        "linked/.git/config",
        "elsewhere/config",
        "bare/config",
    ],
)
def test_git_s_own_files_are_not_changed(refusal, make, root, path):
    git(root, "init")
    git(root, "init", "--bare", "bare")
    git(root, "init", "--separate-git-dir", "elsewhere", "separate")
    (root / "shortcut").symlink_to(".git/hooks")
    (root / "linked").mkdir()
    (root / "linked/.git").symlink_to("../elsewhere")
    (root / "settings").symlink_to(".git/config")
    make({path: "old"})
    error = refusal("write_file", path=path, content="new")
    assert error.kind == "denied" and "allow_git_writes" in error.message
    assert refusal("edit_file", path=path, old_text="old", new_text="new").kind == "denied"
    if path != "settings":  # That would delete only the link.
        assert refusal("delete_file", path=path).kind == "denied"
    assert (root / path).read_text() == "old"


def test_a_git_folder_is_not_created(refusal, root):
    assert refusal("write_file", path="new/.git/config", content="").kind == "denied"
    assert not (root / "new").exists()


def test_files_beside_git_s_own_can_be_changed_and_its_own_can_be_read(box, root):
    git(root, "init")
    (root / "settings").symlink_to(".git/config")
    for path in (".gitignore", ".github/ci.yml", "a.git/b", ".git/../c"):
        assert box.call("write_file", {"path": path, "content": "x"}).ok
    assert box.call("delete_file", {"path": "settings"}).ok
    assert "[core]" in box["read_file"](path=".git/config")


def test_a_setting_allows_changes_inside_git(box_with, root):
    box_with(allow_git_writes=True)["write_file"](path=".git/info/exclude", content="x")
    assert (root / ".git/info/exclude").read_text() == "x"
    with pytest.raises(ValueError, match="True or False"):
        WriteFileTool(allow_git_writes="false")

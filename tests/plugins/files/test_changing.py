import asyncio
import codecs
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

CHANGES = {
    "write_file": {"content": "new\n"},
    "edit_file": {"old_text": "old", "new_text": "new"},
}


@pytest.fixture
def edit(box, make, root):
    def edit(content, old, new, **more):
        make({"a": content})
        box["edit_file"](path="a", old_text=old, new_text=new, **more)
        return (root / "a").read_bytes()

    return edit


@pytest.mark.parametrize("sent", ["\n", "\r\n"])
@pytest.mark.parametrize("stored", ["\n", "\r\n", "\r"])
def test_an_edit_takes_the_file_s_line_endings(edit, stored, sent):
    edited = edit("a\nb\nc\nd\n".replace("\n", stored), f"b{sent}c", f"x{sent}y{sent}z")
    assert edited.decode() == "a\nx\ny\nz\nd\n".replace("\n", stored)


@pytest.mark.parametrize("seed", range(30))
def test_no_byte_outside_an_edit_changes(edit, seed):
    chance = random.Random(seed)
    pieces = ["\n", "\r\n", "é", " ", "\t", "\f", "x\ry", "\ufeff"]
    before, inside, after = ("".join(chance.choices(pieces, k=8)) for _ in range(3))
    old = f"<{inside}>"
    edited = edit(f".{before}{old}{after}\n", old.replace("\r\n", "\n"), "new")
    assert edited.decode() == f".{before}new{after}\n"


def test_an_edit_may_start_or_end_at_a_line_break(edit):
    assert edit("a\r\nb\r\nc", "\nb\n", "\nx\n") == b"a\r\nx\r\nc"
    assert edit("a\r\nb\r\nc", "c", "c\nd") == b"a\r\nb\r\nc\r\nd"
    assert edit("a\r\nb\r\n", "b\n", "") == b"a\r\n"


def test_a_legacy_file_is_refused_intact_or_edited_exactly(edit, refusal, make, root):
    make({"a": (content := b"one\n2\n3\n4\ncaf\xe9\n")})
    assert "`encoding`" in refusal("edit_file", path="a", old_text="one", new_text="1").message
    too_wide = refusal("edit_file", path="a", old_text="one", new_text="東", encoding="latin-1")
    assert "cannot hold" in too_wide.message
    assert (root / "a").read_bytes() == content
    assert edit(content, "one", "ü", encoding="latin-1") == b"\xfc\n2\n3\n4\ncaf\xe9\n"


def test_a_codec_that_would_respell_other_bytes_is_refused(refusal, make, root):
    make({"a": (content := b"old \x87\x90")})  # cp932 has two codes for this sign.
    error = refusal("edit_file", path="a", encoding="cp932", **CHANGES["edit_file"])
    assert "outside the edit" in error.message and (root / "a").read_bytes() == content


@pytest.mark.parametrize("tool", CHANGES)
class TestWhatIsKept:
    @pytest.mark.parametrize("mode", [0o755, 0o600, 0o664, 0o2750])
    def test_the_mode(self, box, make, root, tool, mode):
        make({"a": "old\n"})
        (root / "a").chmod(mode)
        box[tool](path="a", **CHANGES[tool])
        assert ((root / "a").read_text(), (root / "a").stat().st_mode & 0o7777) == ("new\n", mode)

    @pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
    def test_the_bom_and_line_endings(self, box, make, root, tool, codec):
        make({"a": "\ufeffold\r\n".encode(codec)})
        box[tool](path="a", **CHANGES[tool])
        assert (root / "a").read_bytes() == "\ufeffnew\r\n".encode(codec)

    def test_a_link_to_the_file(self, box, make, root, tool):
        make({"a": "old\n"})
        (root / "link").symlink_to("a")
        box[tool](path="link", **CHANGES[tool])
        assert (root / "link").is_symlink() and (root / "a").read_text() == "new\n"

    def test_the_old_content_for_whoever_has_it_open_but_not_its_time(self, box, make, root, tool):
        make({"a": "old\n"})
        os.utime(root / "a", (0, 0))
        with (root / "a").open() as opened:
            box[tool](path="a", **CHANGES[tool])
            assert opened.read() == "old\n"
        assert (root / "a").stat().st_mtime > 0 and os.listdir(root) == ["a"]

    def test_the_file_when_the_disk_is_full(self, make, root, tool):
        make({"a": "old\n"})
        code = f"""
import resource, toolcrib
box = toolcrib.Toolbox(["files:*"], root=".")
resource.setrlimit(resource.RLIMIT_FSIZE, (2, 2))
print(box.call({tool!r}, dict(path="a", **{CHANGES[tool]!r})).text)
"""
        printed = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=root, text=True)
        assert printed.startswith("Error (failed): Cannot")
        assert (root / "a").read_text() == "old\n" and os.listdir(root) == ["a"]

    def test_a_file_that_is_marked_read_only(self, refusal, make, root, tool):
        make({"a": "old\n"})
        (root / "a").chmod(0o444)
        assert "read-only" in refusal(tool, path="a", **CHANGES[tool]).message
        assert (root / "a").read_text() == "old\n"


def test_a_new_file_holds_exactly_what_was_sent(box, root):
    box["write_file"](path="a", content="é\r\nb\n")
    (root / "plain").touch()
    assert (root / "a").read_bytes() == "é\r\nb\n".encode()
    assert (root / "a").stat().st_mode == (root / "plain").stat().st_mode
    box["write_file"](path="b", content="é", encoding="utf-8-sig")
    assert (root / "b").read_bytes() == codecs.BOM_UTF8 + "é".encode()


def test_overwriting_never_changes_a_file_s_encoding_unasked(box, refusal, make, root):
    make({"a": b"caf\xe9\r\n"})
    assert "`encoding`" in refusal("write_file", path="a", content="thé\n").message
    assert (root / "a").read_bytes() == b"caf\xe9\r\n"
    box["write_file"](path="a", content="thé\n", encoding="cp1252")
    assert (root / "a").read_bytes() == b"th\xe9\r\n"
    box["write_file"](path="a", content="thé\n", encoding="utf-8")
    assert (root / "a").read_bytes() == "thé\r\n".encode()


@pytest.mark.parametrize(
    ("before", "encoding", "after"),
    [
        ("utf-8", "utf-16", "utf-16"),
        ("utf-8-sig", "utf-16", "utf-16"),
        ("utf-16", "utf-8", "utf-8"),
        ("utf-16", "cp1252", "cp1252"),
        ("utf-8", "utf-8-sig", "utf-8-sig"),
        ("utf-8-sig", "utf-8", "utf-8-sig"),
        ("utf-16-le", "utf-16", "utf-16-le"),
    ],
)
def test_naming_another_encoding_converts_a_file(box, make, root, before, encoding, after):
    make({"a": "old\r\n".encode(before)})
    box["write_file"](path="a", content="é\n", encoding=encoding)
    assert (root / "a").read_bytes() == "é\r\n".encode(after)


def test_a_refused_write_makes_no_folders(refusal, root):
    refusal("write_file", path="new/a", content="東", encoding="ascii")
    refusal("write_file", path="new/", content="")
    assert os.listdir(root) == []


@pytest.mark.parametrize(
    ("content", "old", "message"),
    [
        ("x\ny\nx\n", "x", "2 times in 'a' (lines 1, 3)"),
        ("aaa", "aa", "2 times"),
        ("x\r\ny\nx\ny", "x\ny", "2 times"),
        ("x\n" * 99, "x", "over 10 times"),
        ("a\n\tif x:\n", "    if x:", "first line is at line 2"),
        ("a", "z", "not in 'a'"),
        ("a", "", "empty"),
        ("a\0b", "a", "binary"),
    ],
)
def test_an_edit_that_is_not_certain_changes_nothing(refusal, make, root, content, old, message):
    make({"a": content})
    assert message in refusal("edit_file", path="a", old_text=old, new_text="new").message
    assert (root / "a").read_bytes() == content.encode()


def test_an_edit_shows_its_result(box, make):
    make({"a": "".join(f"{n}\r\n" for n in range(1, 10))})
    assert box["edit_file"](path="a", old_text="5", new_text=r"\1 $&") == (
        "Edited a at line 5. From line 3, it now reads:\n3\n4\n\\1 $&\n6\n7"
    )


def test_a_huge_file_is_not_loaded_for_an_edit(refusal, make, root):
    make({"a": "old"})
    os.truncate(root / "a", 10**11)
    assert "takes up to" in refusal("edit_file", path="a", **CHANGES["edit_file"]).message


def numbered(word):
    return "".join(f"<{word} {n}>\n" for n in range(24))


def test_edits_from_threads_tasks_and_toolboxes_are_all_kept(box_with, make, root):
    make({"a": numbered("old")})
    (root / "link").symlink_to("a")
    edits = [
        {"path": ["a", "link"][n % 2], "old_text": f"<old {n}>", "new_text": f"<new {n}>"}
        for n in range(24)
    ]
    one, other = box_with(), box_with()

    async def tasks():
        return await asyncio.gather(*(other.acall("edit_file", e) for e in edits[12:]))

    with ThreadPoolExecutor(12) as pool:
        threads = pool.map(lambda e: one.call("edit_file", e), edits[:12])
        assert all(result.ok for result in [*asyncio.run(tasks()), *threads])
    assert (root / "a").read_text() == numbered("new")


def test_edits_from_processes_are_all_kept(make, root):
    make({"a": numbered("old")})
    code = """
import sys, toolcrib_files
edit = toolcrib_files.EditFileTool()
print(flush=True)
input()
for n in range(int(sys.argv[1]), 24, 3):
    edit("a", f"<old {n}>", f"<new {n}>")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": root}
    processes = [subprocess.Popen([sys.executable, "-c", code, n], **pipes) for n in "012"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        process.communicate()
    assert (root / "a").read_text() == numbered("new")


@pytest.mark.parametrize("target", ["a", "folder", "nowhere", "link", "../outside"])
def test_deleting_a_link_leaves_its_target(box, make, root, target):
    make({"a": "", "folder/b": "", "../outside": ""})
    (root / "link").symlink_to(target)
    assert box["delete_file"](path="link") == "Deleted link"
    assert sorted(os.listdir(root)) == ["a", "folder"]
    assert (root / "folder/b").exists() and (root / "../outside").exists()


def test_a_folder_is_not_deleted_and_a_typo_gets_a_hint(refusal, make):
    make({"folder/notes.txt": ""})
    assert "is a folder" in refusal("delete_file", path="folder").message
    assert "mean 'folder/notes.txt'" in refusal("delete_file", path="folder/note.txt").message


def test_write_file_says_when_it_replaced_a_file(box):
    assert box["write_file"](path="a", content="first") == "Written 5 chars to a"
    assert box["write_file"](path="a", content="2") == (
        "Written 1 chars to a (replaced the existing file of 5 bytes)"
    )


@pytest.mark.parametrize(
    ("before", "old", "new", "after", "said"),
    [
        (
            b"-\nn = n + 1\n",
            "n",
            "count",
            b"-\ncount = count + 1\n",
            "in 2 places, first at line 2",
        ),
        (b"aaaaa", "aa", "aaa", b"aaaaaaa", "in 2 places"),
        (b"a\r\nb\r\na\nb\n", "a\nb", "c\nd", b"c\r\nd\r\nc\nd\n", "in 2 places"),
        (b"\r\n\r\n\r\nx\r\n", "\n", ";\n", b";\r\n;\r\n;\r\nx;\r\n", "in 4 places"),
        (b"once", "once", "", b"", "Edited a at line 1"),
    ],
)
def test_replace_all_replaces_every_occurrence(box, make, root, before, old, new, after, said):
    make({"a": before})
    assert said in box["edit_file"](path="a", old_text=old, new_text=new, replace_all=True)
    assert (root / "a").read_bytes() == after


@pytest.mark.parametrize(("old", "said"), [("y", "is not in"), ("x", "would grow past")])
def test_replace_all_can_fail_and_then_changes_nothing(refusal, make, root, old, said):
    make({"a": "x" * 10_000})
    error = refusal("edit_file", path="a", old_text=old, new_text="z" * 10_000, replace_all=True)
    assert said in error.message and (root / "a").read_text() == "x" * 10_000

import pytest

SECRET = "Qk7Zp2Xw9Jm4Vb8Hn3Rt6Yc5Lf1Gd0SaUe7Wi2Oq"
LINES = "Qk7Zp2Xw9J\nm4Vb8Hn3Rt\n6Yc5Lf1Gd0"


@pytest.fixture
def box(box_with):
    box = box_with(max_chars=1000)
    box.conceal(SECRET)
    box.conceal(LINES)
    return box


def assert_hidden(result):
    assert not [at for at in range(len(SECRET) - 3) if SECRET[at : at + 4] in result.text]


@pytest.mark.parametrize("inside", [4, 20, 36])
@pytest.mark.parametrize("before", [1000, 1 << 16])
def test_no_part_of_a_secret_survives_either_end_of_a_page(box, make, before, inside):
    make({"a": "." * (before - inside) + SECRET + "." * 2000})
    for column in (before - 999, before + 1):
        result = box.call("read_file", {"path": "a", "start_column": column})
        assert "***" in result.text
        assert_hidden(result)


@pytest.mark.parametrize("line", [2, 3, 4])
def test_no_line_of_a_secret_is_shown_alone(box, make, line):
    make({"a": f"key:\r\n{LINES}\r\nend\r\n"})
    result = box.call("read_file", {"path": "a", "start_line": line, "max_lines": 1})
    assert result.text.startswith("***\n")


@pytest.mark.parametrize("reach", [0, 1, 5])
@pytest.mark.parametrize("padding", [0, (1 << 20) - 15])
def test_a_search_shows_no_line_of_a_secret(box, make, reach, padding):
    make({"a": "." * padding + f"\n{LINES}\n" + "end\n" * 10})
    for term in ("k7Z", "4Vb", "Lf1"):
        result = box.call("search_term", {"term": term, "max_context_lines": reach})
        assert result.data["match_count"] == 1
        assert_hidden(result)


@pytest.mark.parametrize("before", [500, (5 << 20) - 80])
def test_no_part_of_a_secret_survives_either_end_of_a_snippet(box, make, before):
    line = "." * (before - 120) + SECRET + "." * 80 + "key" + "." * 57 + SECRET + "." * 180 + SECRET
    make({"a": line + "." * 5000})
    result = box.call("search_term", {"term": "key"})
    assert result.data["matches"][0]["content"].count("***") == 3
    assert_hidden(result)


@pytest.mark.parametrize("content", [f"{LINES}\n\nold\n\n{LINES}", "old" + "." * 1977 + SECRET])
def test_an_edit_s_summary_shows_no_part_of_a_secret(box, make, content):
    make({"a": content})
    result = box.call("edit_file", {"path": "a", "old_text": "old", "new_text": "new"})
    assert "***" in result.text
    assert_hidden(result)


def test_an_encoding_error_quotes_no_part_of_a_secret(box, make):
    make({"a": SECRET.encode() + b" caf\xe9 "})
    result = box.call("read_file", {"path": "a"})
    assert "0xe9" in result.error.message
    assert_hidden(result)


def test_line_numbers_do_not_break_up_a_secret(box, make):
    make({"a": f"key = {LINES};\n"})
    result = box.call("read_file", {"path": "a", "line_numbers": True})
    assert result.text == "     1\tkey = ***\n     2\t***\n     3\t***;\n"


def test_a_hunk_that_does_not_fit_is_quoted_with_no_part_of_a_secret(box, make):
    make({"a": "one\ntwo\n"})
    result = box.call("apply_patch", {"patch": f"--- a\n+++ a\n one\n-{'.' * 180}{SECRET}\n"})
    assert "***" in result.text
    assert_hidden(result)


@pytest.mark.slow
def test_a_cut_that_is_made_in_a_worker_is_masked_too(crib, root, make):
    crib.enable("files", "isolation")
    settings = {"read_file": {"max_chars": 1000, "runner": "process"}}
    box = crib.toolbox(["read_file"], root=root, settings=settings)
    box.conceal(SECRET)
    make({"a": "." * 980 + SECRET + "." * 280 + "key"})
    for arguments in ({}, {"start_column": 1001}):
        result = box.call("read_file", {"path": "a", **arguments})
        assert "***" in result.text
        assert_hidden(result)

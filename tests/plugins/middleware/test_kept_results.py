import asyncio
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from toolcrib import Image, Tool, ToolContext, ToolError, open_store

LIMIT = 1000
LOG = "".join(f"request {n} {'FAILED' if n % 10 == 3 else 'ok'} 語\n" for n in range(1000))
KEEPER = """
import sys
from toolcrib import Tool, Toolbox

tools = [Tool("give", function=lambda: "x" * 500_000), "read_result"]
settings = {"middleware": {"keep_results_over": 1000}}
with Toolbox(tools, settings=settings, session="s", store=sys.argv[1]) as box:
    print("ready", flush=True)
    input()
    assert all("kept as" in box.call("give").text for _ in range(25))
"""


@pytest.fixture
def keeping(make):
    """Makes a toolbox whose tool `give` returns this value."""
    return lambda value, limit=LIMIT, **options: make(
        [Tool("give", function=lambda: value), "read_result"],
        {"keep_results_over": limit},
        **options,
    )


def id_in(result):
    return re.search(r"result_[0-9a-f]{8}", result.text)[0]


def pages(box, result_id, limit=LIMIT, **arguments):
    """Each answer without its note, following the offsets that the notes give."""
    offset = 0
    while True:
        result = box.call("read_result", {"id": result_id, "offset": offset, **arguments})
        assert result.ok and len(result.text) <= limit and result.text == result.value
        page, _, note = result.text.rpartition("\n")
        yield page
        if not (more := re.search(r"offset=(\d+)", note)):
            return
        offset = int(more[1])


def is_kept(box, result_id):
    return box.call("read_result", {"id": result_id}).ok


def stored_texts(path):
    with closing(open_store(path)) as store:
        keys = [key for key in store.keys("s") if key.startswith("data/middleware/results/")]
        return {key.rpartition("/")[2]: store.get("s", key) for key in keys}


def test_a_result_at_the_limit_is_left_alone(keeping):
    assert keeping("x" * LIMIT).call("give").text == "x" * LIMIT


@pytest.mark.parametrize("limit", [LIMIT, 50_000])
def test_a_large_result_is_shortened_and_its_pages_make_up_the_whole(keeping, limit):
    box = keeping(LOG * 5, limit)
    result = box.call("give")
    assert result.value == result.data == LOG * 5
    start, _, note = result.text.rpartition("\n")
    assert start.startswith("request 0 ok") and f"offset={len(start)}," in note
    assert "text, 5,000 lines" in note and len(result.text) <= limit
    assert "".join(pages(box, id_in(result), limit)) == LOG * 5


def test_the_shape_of_json_is_described(keeping):
    rows = [{"id": n, "name": "a", "tags": [], "paid": True} for n in range(1500)]
    text = asyncio.run(keeping({"rows": rows, "next": None}).acall("give")).text
    row = '{"id": number, "name": string, "tags": [], "paid": boolean}'
    assert f'JSON, {{"rows": [1,500 x {row}], "next": null}}.' in text


def test_a_sprawling_shape_stays_within_the_limit(keeping):
    text = keeping({str(n) * 500: n for n in range(100)}).call("give").text
    assert len(text) <= LIMIT and "read_result" in text


def test_a_search_gives_every_matching_line_with_its_offset(keeping):
    box = keeping(LOG)
    found = "\n".join(pages(box, id_in(box.call("give")), search="failed")).splitlines()
    lines = [line for line in LOG.splitlines() if "FAILED" in line]
    assert found == [f"{LOG.index(line)}: {line}" for line in lines]


def test_a_search_of_one_long_line_shows_every_match_whole(keeping):
    text = "".join(f"(a+){'x' * n}" for n in range(300))
    box, shown = keeping(text), set()
    for line in "\n".join(pages(box, id_in(box.call("give")), search="(a+)")).splitlines():
        offset, _, excerpt = line.partition(": ")
        assert text.startswith(excerpt, int(offset))
        shown.update(int(offset) + match.start() for match in re.finditer(r"\(a\+\)", excerpt))
    assert len(shown) == 300


def test_the_longest_search_fits_the_smallest_page(keeping):
    box = keeping("a" * 5000)
    found = list(pages(box, id_in(box.call("give")), search="a" * 200))
    assert len(found) > 5 and all("a" * 200 in page for page in found)


def test_mistakes_are_explained(keeping):
    box = keeping(LOG)
    result_id = id_in(box.call("give"))
    assert "Nothing matches" in box.call("read_result", {"id": result_id, "search": ".*"}).text
    for arguments, message in [
        ({"id": "result_00000000"}, "No result is kept as 'result_00000000'"),
        ({"id": result_id, "offset": len(LOG)}, f"has {len(LOG)} characters"),
        ({"id": result_id, "offset": -1}, "offset"),
        ({"id": result_id, "search": "a" * 201}, "search"),
    ]:
        error = box.call("read_result", arguments).error
        assert error.kind == "invalid_arguments" and message in error.message


def test_a_long_failure_is_kept_and_stays_a_failure(make):
    def fail():
        raise ToolError(LOG)

    box = make([fail, "read_result"], {"keep_results_over": LIMIT})
    result = box.call("fail")
    assert result.error.kind == "failed" and result.text.startswith("Error (failed): request 0")
    assert "".join(pages(box, id_in(result))) == f"Error (failed): {LOG}"


def test_images_still_reach_the_model(keeping):
    result = keeping([Image(b"png"), LOG]).call("give")
    assert id_in(result) and result.images == (Image(b"png"),)


def test_secrets_are_masked_in_the_store_and_in_pages(keeping, tmp_path):
    early, late = "sk-known-before-the-call", "sk-known-only-afterwards"
    box = keeping(f"{early} {late} " * 200, session="s", store=tmp_path / "s.db")
    box.conceal(early)
    result_id = id_in(box.call("give"))
    assert stored_texts(tmp_path / "s.db") == {result_id: f"*** {late} " * 200}
    box.conceal(late)
    assert "".join(pages(box, result_id)) == "*** *** " * 200
    assert "Nothing" in box.call("read_result", {"id": result_id, "search": "sk-known"}).text


def test_results_last_as_long_as_their_session(keeping):
    with keeping(LOG, session="s") as box:
        first = box.call("give", key="k")
    restarted = keeping(LOG, session="s")
    assert restarted.call("give", key="k").text == first.text
    assert "".join(pages(restarted, id_in(first))) == LOG
    assert not is_kept(keeping(LOG, session="other"), id_in(first))
    assert not is_kept(keeping(LOG), id_in(keeping(LOG).call("give")))


def test_bob_cannot_read_alice_s_result_or_tell_that_it_exists(keeping):
    result_id = id_in(keeping(LOG, session="s").derive(caller="alice").call("give"))
    unknown = keeping(LOG).call("read_result", {"id": result_id}).text
    for caller in ("bob", None):
        box = keeping(LOG, session="s", caller=caller)
        for arguments in ({"id": result_id}, {"id": result_id, "search": "ok"}):
            assert box.call("read_result", arguments).text == unknown
    assert "".join(pages(keeping(LOG, session="s", caller="alice"), result_id)) == LOG


def test_bob_s_results_do_not_crowd_out_alice_s(keeping):
    box = keeping("x" * 6_000_000)
    alice, bob = box.derive(caller="alice"), box.derive(caller="bob")
    hers = id_in(alice.call("give"))
    his = [id_in(bob.call("give")) for _ in range(4)]
    assert is_kept(alice, hers)
    assert [is_kept(bob, result_id) for result_id in his] == [False, False, True, True]


def test_an_inner_result_is_kept_only_if_a_model_reads_it(keeping, tmp_path):
    def relay(context: ToolContext):
        return context.toolbox.call("give").value

    def agent(context: ToolContext):
        call = {"id": "1", "type": "function", "function": {"name": "give", "arguments": "{}"}}
        response = {"role": "assistant", "tool_calls": [call]}
        return context.toolbox.respond(response, "openai")[0]["content"]

    box = keeping(LOG, session="s", store=tmp_path / "s.db").derive(add=[relay, agent])
    ids = [id_in(box.call("relay")), id_in(box.call("agent"))]
    assert stored_texts(tmp_path / "s.db") == dict.fromkeys(ids, LOG)


def test_the_oldest_results_make_way(keeping):
    box = keeping("x" * 6_000_000)
    ids = [id_in(box.call("give")) for _ in range(5)]
    assert [is_kept(box, result_id) for result_id in ids] == [False, False, True, True, True]


@pytest.mark.slow
def test_many_small_results_are_bounded_too(keeping):
    box = keeping("x" * (LIMIT + 1))
    ids = [id_in(box.call("give")) for _ in range(501)]
    assert [is_kept(box, result_id) for result_id in ids[:2]] == [False, True]


def test_the_model_is_told_when_only_part_of_a_result_is_kept(keeping):
    box = keeping("x" * 10_000_001)
    result = box.call("give")
    assert "10,000,001 characters. Only the first 10,000,000 are kept" in result.text
    assert "of 10000000." in box.call("read_result", {"id": id_in(result)}).text


def test_concurrent_toolboxes_lose_no_result(keeping):
    boxes = [keeping(LOG, session="s") for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda box: id_in(box.call("give")), boxes * 8))
    assert all(is_kept(boxes[0], result_id) for result_id in ids)


def test_the_store_is_never_used_on_the_event_loop(keeping, tmp_path):
    threads = set()

    with closing(open_store(tmp_path / "s.db")) as real:

        def watched(method):
            def call(_, *arguments):
                threads.add(threading.current_thread())
                return getattr(real, method)(*arguments)

            return call

        methods = ("lock", "get", "put", "keys", "sessions", "delete")
        store = type("Watched", (), {method: watched(method) for method in methods})()
        box = keeping(LOG, session="s", store=store)
        threads.clear()
        result_id = id_in(asyncio.run(box.acall("give")))
        assert asyncio.run(box.acall("read_result", {"id": result_id})).ok
    assert threads and threading.current_thread() not in threads


def test_format_1_is_read_and_a_newer_one_is_left_alone(keeping, caplog):
    box = keeping(LOG, session="s")
    entries = [{"id": "result_8f3a60c1", "caller": None, "size": 5}]
    box.session.put("middleware/results", {"format": 1, "entries": entries})
    box.session.put("middleware/results/result_8f3a60c1", "hello")
    assert list(pages(box, "result_8f3a60c1")) == ["hello"]
    box.session.put("middleware/results", {"format": 2})
    assert "Upgrade" in box.call("read_result", {"id": "result_8f3a60c1"}).text
    assert box.call("give").text == LOG
    assert "The result of give could not be kept" in caplog.text
    assert box.session.get("middleware/results") == {"format": 2}


@pytest.mark.slow
def test_concurrent_processes_stay_within_the_bound_and_fill_it(keeping, tmp_path):
    command = [sys.executable, "-c", KEEPER, tmp_path / "s.db"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        assert [keeper.stdout.readline() for keeper in (first, second)] == ["ready\n"] * 2
        for keeper in (first, second):
            print(file=keeper.stdin, flush=True)
        assert [first.wait(), second.wait()] == [0, 0]
    texts, box = stored_texts(tmp_path / "s.db"), keeping("", session="s", store=tmp_path / "s.db")
    assert sum(map(len, texts.values())) == 20_000_000
    assert all(is_kept(box, result_id) for result_id in texts)

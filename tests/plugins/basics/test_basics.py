from datetime import UTC, datetime

import pytest

from toolcrib import ToolError, ToolFactory


@pytest.mark.parametrize(
    ("arguments", "counts"),
    [
        ({"text": "Tide in, tide out."}, {"tide": 2, "in": 1, "out": 1}),
        ({"text": "Tide tide", "ignore_case": False}, {"Tide": 1, "tide": 1}),
        ({"text": "«don't» — café!\r\ncafé"}, {"café": 2, "don't": 1}),
        ({"text": " "}, {}),
    ],
)
def test_word_count(arguments, counts):
    assert ToolFactory.get_tool("word_count")(**arguments) == {
        "total_words": sum(counts.values()),
        "unique_words": len(counts),
        "word_counts": counts,
    }


def test_get_datetime_is_now_in_utc():
    before = datetime.now(UTC).replace(microsecond=0)
    shown = datetime.fromisoformat(ToolFactory.get_tool("get_datetime")()).replace(tzinfo=UTC)
    assert before <= shown <= datetime.now(UTC)


def test_get_datetime_takes_a_zone_from_the_call_or_the_settings():
    clock = ToolFactory.get_tool("get_datetime", default_tz="Asia/Kolkata")
    assert [clock("%z"), clock("%z", "asia/tokyo")] == ["+0530", "+0900"]
    with pytest.raises(ValueError, match="not a time zone"):
        ToolFactory.get_tool("get_datetime", default_tz="Mars")


@pytest.mark.parametrize(
    ("zone", "advice"),
    [
        ("New York", "America/New_York"),
        ("../../etc/passwd", "IANA"),
        ("Asia", "IANA"),
        ("", "IANA"),
    ],
)
def test_a_wrong_zone_gets_advice(zone, advice):
    with pytest.raises(ToolError, match=advice):
        ToolFactory.get_tool("get_datetime")(tz=zone)


def test_conversation_memory_is_saved_with_the_session(crib):
    crib.enable("basics")

    def memory(**arguments):
        return crib.toolbox(["basics:*"], session="s")["conversation_memory"](**arguments)

    assert memory(action="add", message="hi") == {"status": "success", "message_count": 1}
    assert memory(action="get")["messages"] == [{"role": "user", "content": "hi"}]
    with pytest.raises(ToolError, match="`message`"):
        memory(action="add")
    memory(action="clear")
    assert memory(action="get")["messages"] == []

import pytest
import redis

SECRET = "Qk7Zp2Xw9Jm4Vb8Hn3Rt6Yc5Lf1Gd0SaUe7Wi2Oq"


def assert_hidden(result):
    assert not [at for at in range(len(SECRET) - 3) if SECRET[at : at + 4] in result.text]


def caller(database, **settings):
    box = database.toolbox(**settings)
    box.conceal(SECRET)
    return lambda query, *params: box.call(
        database.tool, {**database.where, "query": query, "params": params}
    )


def test_no_part_of_a_secret_survives_the_cut_in_a_long_cell(database):
    call = caller(database, max_characters=500)
    for before in range(0, 40, 7):
        result = call(f"SELECT {database.mark} AS c", "." * before + SECRET * 30)
        assert result.data["truncated"]
        assert_hidden(result)


def test_an_error_quotes_no_part_of_a_secret_in_the_statement(database):
    call = caller(database)
    for before in range(0, 90, 11):
        result = call(f"SELECT 1 FROM FROM '{'.' * before}{SECRET}{'.' * 90}'")
        assert "syntax" in result.error.message
        assert_hidden(result)


def test_an_error_quotes_no_part_of_a_secret_in_a_value(served):
    served.admin(
        "CREATE TABLE notes (text VARCHAR(200) UNIQUE, n INTEGER CHECK (n > 0))",
        f"INSERT INTO notes VALUES ('{'-' * 40}{SECRET}', 1)",
    )
    call = caller(served, writable=True)
    for result in (
        call("INSERT INTO notes VALUES (%s, 1)", "-" * 40 + SECRET),
        call("INSERT INTO notes SELECT text, 1 FROM notes"),
        call("UPDATE notes SET n = 0"),
    ):
        assert result.error.kind == "failed"
        assert_hidden(result)


def test_bad_base64_is_quoted_with_no_part_of_a_secret(sqlite):
    result = caller(sqlite)("SELECT ?", {"base64": "!" * 40 + SECRET})
    assert "not valid base64" in result.error.message
    assert_hidden(result)


@pytest.mark.parametrize("before", range(0, 40, 7))
def test_no_part_of_a_secret_survives_either_end_of_a_redis_page(crib, redis_server, before):
    with redis.Redis.from_url(redis_server.url) as client:
        client.set("long", "." * before + SECRET * 10)
    settings = {"databases": {"url": redis_server.url, "max_characters": 100}}
    box = crib.toolbox(["redis_operation"], settings=settings)
    box.conceal(SECRET)
    offset = 0
    while offset is not None:
        result = box.call("redis_operation", {"action": "get", "key": "long", "offset": offset})
        assert_hidden(result)
        offset = result.data.get("next_offset")

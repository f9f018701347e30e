import pytest

INSERT = "INSERT INTO owners VALUES (11, {})"


@pytest.fixture
def waiting(crib, tmp_path):
    """The toolbox, once a call waits in it for approval."""

    def waiting(tool, arguments, root=tmp_path, **settings):
        settings = {tool: {"writable": True, **settings}}
        box = crib.toolbox([tool], root=root, mode="ask", settings=settings)
        assert box.call(tool, arguments).error.kind == "approval_required"
        return box

    return waiting


def test_a_write_is_previewed_and_runs_once_it_is_approved(database, waiting):
    query = INSERT.format(database.mark)
    arguments = {**database.where, "query": query, "params": ["Zoë"]}
    server = {"url": database.url} if database.url else {}
    box = waiting(database.tool, arguments, database.root, **server)
    [call] = box.pending
    target, values, _, statement = call.preview.split("\n")
    assert ("127.0.0.1:" if server else str(database.root / "shop.db")) in target
    assert (values, statement) == ('Values: ["Zoë"]', query)
    assert database.admin("SELECT count(*) FROM owners") == [[1]]
    box.resolve(call.id, True)
    assert box.call(database.tool, arguments).data["rows_affected"] == 1


def test_a_preview_does_not_create_a_sqlite_file(waiting, tmp_path):
    waiting("sqlite_query", {"database_path": "new.db", "query": "CREATE TABLE t (a)"})
    assert not (tmp_path / "new.db").exists()


@pytest.mark.parametrize(
    ("url", "target"),
    [
        (
            "postgresql://ada:pw@127.0.0.1:1/shop",
            "the PostgreSQL database shop on 127.0.0.1:1, as ada",
        ),
        (
            "postgresql://[::1]:1,localhost/shop",
            "the PostgreSQL database shop on [::1]:1,localhost",
        ),
        ("postgresql://?dbname=shop&password=pw", "the PostgreSQL database (dbname=shop)"),
        ("postgresql://ada:p@w@127.0.0.1/shop", None),
        ("postgresql://ada:1/pw@127.0.0.1/shop", None),
        ("postgresql://127.0.0.1:1?password=p@w", None),
    ],
)
def test_the_target_is_named_without_its_password(waiting, url, target):
    target = target or "the configured PostgreSQL database (its URL cannot be shown safely)"
    [call] = waiting("postgresql_query", {"query": "DROP TABLE pets"}, url=url).pending
    assert call.preview == f"Run and commit on {target}:\n\nDROP TABLE pets"


@pytest.mark.parametrize(
    ("arguments", "command"),
    [
        ({"action": "set", "value": "a\nb", "ttl": 60}, 'SET "k" "a\\nb" EX 60'),
        ({"action": "delete"}, 'DEL "k"'),
        ({"action": "expire", "ttl": 5}, 'EXPIRE "k" 5'),
    ],
)
def test_a_redis_write_is_previewed_as_its_command(waiting, arguments, command):
    box = waiting("redis_operation", {"key": "k", **arguments}, url="redis://:pw@127.0.0.1:1/2")
    assert box.pending[0].preview == f"Run on the Redis database 2 on 127.0.0.1:1:\n\n{command}"

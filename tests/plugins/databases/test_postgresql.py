import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.polling import wait_until
from tests.servers import Certificate, PostgreSQL

DIGITS = "12345678901234567890.12345678901234567890"


def test_values_arrive_without_loss(postgresql):
    cases = {
        f"{DIGITS}::numeric": DIGITS,
        "1.50::numeric(5, 2)": "1.50",
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "'NaN'::float8": "NaN",
        "9223372036854775807": 2**63 - 1,
        "true": True,
        "'2024-02-29 03:04:05.678901'::timestamp": "2024-02-29 03:04:05.678901",
        "'infinity'::date": "infinity",
        "'0044-03-15 BC'::date": "0044-03-15 BC",
        "'24:00+05:30'::timetz": "24:00:00+05:30",
        "'1 month 2 days 0.5 seconds'::interval": "P1M2DT0.5S",
        "'\\xff00'::bytea": "base64:/wA=",
        f"""'{{"a": [1, 0.5, null, {DIGITS}]}}'::jsonb""": {"a": [1, 0.5, None, DIGITS]},
        "'[1e999]'::json": ["1e999"],
        "ARRAY[[1.10, NULL]]": [["1.10", None]],
        "ARRAY['\\xff'::bytea]": ["base64:/w=="],
        "int4range(1, 5)": "[1,5)",
        "ROW(1, 'a b')": '(1,"a b")',
        "''": "",
        "NULL": None,
    }
    url = f"{postgresql.url}?options=-cDateStyle%3DGerman%20-cbytea_output%3Descape"
    assert postgresql.rows(f"SELECT {', '.join(cases)}", url=url) == [list(cases.values())]


def test_parameters_take_the_type_that_the_query_needs(postgresql):
    query = "SELECT %s::jsonb, %s::jsonb, %s::date + 1, %s * %s, %s, %s::text[], 2 = ANY(%s)"
    values = [{"a": 1}, [1, "b"], "2024-02-28", 300, 300, True, ['a"{,', 1, None], [1, 2]]
    expected = [{"a": 1}, [1, "b"], "2024-02-29", 90_000, True, ['a"{,', "1", None], True]
    assert postgresql.rows(query, values) == [expected]
    assert postgresql.rows("SELECT $2, $1, $1, 1 = ANY($3)", [1, "b", []]) == [["b", 1, 1, False]]
    assert "NUL" in postgresql.call("SELECT %s", ["a\0b"]).error.message
    assert postgresql.rows("SELECT length(%s)", ["x" * 6_000_000]) == [[6_000_000]]


def test_a_list_fits_arrays_and_json_of_the_users_own_types(postgresql):
    postgresql.admin(
        "CREATE TYPE mood AS ENUM ('calm', 'wild')",
        "CREATE DOMAIN document AS jsonb",
        "CREATE DOMAIN label AS text",
    )
    query = "SELECT 'calm'::mood = ANY(%s), jsonb_typeof(%s::document), 3 <> ALL(%s)"
    assert postgresql.rows(query, [["calm"], [], [1, 2]]) == [[True, "array", True]]
    assert postgresql.call("SELECT %s::label", [["a"]]).error.kind == "invalid_arguments"


def test_its_own_kinds_of_quoting_hold_no_placeholder(postgresql):
    query = r"""SELECT $$%s'$$, $a$ $$ %s $a$, E'\'%s', '\' AS "%s", /* /* */ %s */ %s, 7 %% 4"""
    assert postgresql.rows(query, ["x"]) == [["%s'", " $$ %s ", "'%s", "\\", "x", 3]]
    assert postgresql.rows("""SELECT '{"a": 1}'::jsonb ? %s""", ["a"]) == [[True]]


def test_the_server_refuses_a_write_inside_a_query(postgresql, postgresql_server):
    postgresql.admin(
        "CREATE SEQUENCE numbers",
        "CREATE FUNCTION purge() RETURNS int AS 'DELETE FROM pets RETURNING 1' LANGUAGE sql",
    )
    file = postgresql_server.folder / "copy.txt"
    for statement in (
        "WITH gone AS (DELETE FROM pets RETURNING id) SELECT * FROM gone",
        "SELECT purge()",
        "SELECT nextval('numbers')",
        "SELECT * INTO more FROM pets",
        "SET TRANSACTION READ WRITE",
        "DO $$ BEGIN RESET transaction_read_only; DELETE FROM pets; END $$",
        f"COPY pets TO '{file}'",
    ):
        assert postgresql.call(statement).error.kind == "denied", statement
    assert not postgresql.call(
        "SELECT set_config('transaction_read_only', 'off', true), purge()"
    ).ok
    postgresql.call("EXPLAIN ANALYZE CREATE TABLE more AS SELECT 1")
    assert postgresql.admin("SELECT count(*), to_regclass('more') FROM pets") == [[3, None]]
    assert not file.exists()


def test_writable_runs_what_no_transaction_can_hold(postgresql):
    assert postgresql.call("CREATE INDEX CONCURRENTLY by_age ON pets (age)", writable=True).ok
    assert postgresql.admin("SELECT to_regclass('by_age')::text") == [["by_age"]]
    assert postgresql.call("-- nothing", writable=True).data["rows"] == []
    for statement in ("COPY pets TO STDOUT", "COPY pets FROM STDIN"):
        assert "Use SELECT or INSERT" in postgresql.call(statement, writable=True).error.message


def test_a_commit_that_fails_is_an_error(postgresql):
    postgresql.admin("CREATE TABLE more (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    result = postgresql.call("INSERT INTO more VALUES (1), (1)", writable=True)
    assert "already exists" in result.error.message


def test_an_error_says_where_and_passes_on_the_hint(postgresql):
    message = postgresql.call("SELECT '東京', nme FROM pets").error.message
    assert "at 'nme FROM pets'" in message and "pets.name" in message


def test_describe_names_tables_as_a_query_must(postgresql):
    postgresql.admin("CREATE SCHEMA other", 'CREATE TABLE other."Pet Food" ("Brand" text)')
    name = 'other."Pet Food"'
    assert [name, "table", '"Brand" text'] in postgresql.describe().data["rows"]
    assert postgresql.describe(table=name).data["rows"][0][0] == "Brand"
    assert len(postgresql.describe(table="public.pets").data["rows"]) == 4


@pytest.mark.slow
def test_a_server_that_freezes_mid_query_is_given_up_on(postgresql):
    sleeping = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(postgresql.call, "SELECT pg_sleep(60)", statement_timeout=5)
        [[backend]] = wait_until(lambda: postgresql.admin(sleeping))
        os.kill(backend, signal.SIGSTOP)
        try:
            assert running.result(60).error.kind == "timeout"
        finally:
            os.kill(backend, signal.SIGCONT)


@pytest.mark.slow
def test_long_rows_over_verified_tls(postgresql):
    with PostgreSQL() as server:
        certificate = Certificate(server.folder)
        chain = certificate.chain_file
        shutil.chown(chain, server.folder.stat().st_uid)
        chain.chmod(0o600)
        server.options = ["--ssl=on", f"--ssl-cert-file={chain}", f"--ssl-key-file={chain}"]
        server.stop()
        server.start()
        url = f"{server.url}?sslmode=verify-full&sslrootcert={certificate.ca_file}"
        for length in (1, 8100, 16_300, 16_400, 32_700, 70_000, 3_000_000):
            query, text = "SELECT %s FROM generate_series(1, 3)", "x" * length
            assert postgresql.rows(query, [text], url=url, max_characters=10**7) == [[text]] * 3
        assert "over the limit" in postgresql.call("SELECT repeat('x', 20000000)", url=url).text

import json
import subprocess
import sys

import pytest
from pydantic import SecretStr

from toolcrib_databases import MySQLTool, PostgreSQLTool, RedisTool, SQLiteTool

ONE = {"query": "SELECT 1"}


def test_the_classes_need_no_settings_and_take_no_credentials(crib):
    box = crib.toolbox([SQLiteTool(), PostgreSQLTool(), MySQLTool(), RedisTool()], environ={})
    assert {name: list(tool.parameters["properties"]) for name, tool in box.tools.items()} == {
        "sqlite_query": ["database_path", "query", "params"],
        "postgresql_query": ["query", "params"],
        "mysql_query": ["query", "params"],
        "redis_operation": ["action", "key", "value", "ttl", "offset"],
    }
    result = box.call("postgresql_query", ONE)
    assert result.error.kind == "not_configured" and "POSTGRESQL_URL" in result.text
    assert SQLiteTool()(":memory:", "SELECT ?", [1])["rows"] == [[1]]


def test_the_url_can_come_from_the_environment(crib, postgresql):
    environ = {"POSTGRESQL_URL": postgresql.url + "\n"}
    box = crib.toolbox(["databases:*"], environ=environ)
    assert box["postgresql_query"](**ONE)["rows"] == [[1]]
    assert len(box["describe_database"]()["rows"]) == 3
    environ["MYSQL_URL"] = "mysql://127.0.0.1/shop"
    assert "just one of" in box.call("describe_database").error.message


def test_one_url_serves_the_tools_that_it_suits(crib, postgresql):
    box = crib.toolbox(["databases:*"], settings={"databases": {"url": postgresql.url}})
    assert box.call("postgresql_query", ONE).ok and box.call("describe_database").ok
    assert "mysql://" in box.call("mysql_query", ONE).error.message


def test_a_named_copy_has_its_own_rights(crib, postgresql):
    settings = {
        "databases": {"url": postgresql.url},
        "admin_db": {"use": "postgresql_query", "writable": True},
    }
    box = crib.toolbox(["postgresql_query", "admin_db"], settings=settings, mode="plan")
    assert list(box.offered) == ["postgresql_query"]
    assert box.tools["admin_db"].risk == 2


@pytest.mark.parametrize("setting", [{"max_rows": 0}, {"statement_timeout": 0}, {"writable": "?"}])
def test_a_wrong_setting_is_named(crib, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        crib.toolbox(["sqlite_query"], settings={"sqlite_query": setting})
    with pytest.raises(ValueError, match=next(iter(setting))):
        SQLiteTool(**setting)


def test_drivers_are_needed_only_to_call():
    script = """
import sys
sys.modules.update(psycopg=None, pymysql=None, redis=None)
from toolcrib import Toolbox
box = Toolbox(["databases:*"], environ={"MYSQL_URL": "mysql://127.0.0.1/shop"})
print(len(box.schemas("openai")), box.call("mysql_query", {"query": "SELECT 1"}).text)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.startswith("5 Error (not_configured)") and "pip install 'pymysql[rsa]'" in said


def test_doctor_names_a_missing_driver(tmp_path):
    config = tmp_path / "agent.toml"
    config.write_text('tools = ["postgresql_query"]\nsettings.databases.url = "postgresql:///a"')
    script = "import sys; sys.modules['psycopg'] = None; from toolcrib.cli.main import main; main()"
    command = [sys.executable, "-c", script, "doctor", "--json", "--config", config]
    problems = json.loads(subprocess.run(command, capture_output=True).stdout)["problems"]
    [found] = [problem for problem in problems if problem["code"] == "missing-driver"]
    assert "postgresql_query" in found["message"]
    assert "pip install 'psycopg[binary]'" in found["fix"]


@pytest.mark.parametrize(
    "tool", ["postgresql_query", "mysql_query", "redis_operation", "describe_database"]
)
def test_an_empty_url_does_not_fall_back_to_another_database(crib, tool):
    for url in ("", " \n", SecretStr("")):
        with pytest.raises(ValueError, match="url is empty"):
            crib.toolbox([tool], settings={tool: {"url": url}})

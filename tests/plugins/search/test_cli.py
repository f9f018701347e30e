import json

import pytest

from toolcrib import Tool


@pytest.fixture
def crib(crib):
    crib.enable("search", "basics")
    return crib


def test_a_table_for_people(crib):
    result = crib.run("search", "counting", "words", "--limit", "1")
    heading, row = result.stdout.splitlines()
    assert heading.split() == ["NAME", "SOURCE", "DESCRIPTION"]
    assert row.split()[:2] == ["word_count", "basics"]


def test_json(crib):
    [best, *_] = json.loads(crib.run("search", "time zone", "--json").stdout)
    assert (best["name"], best["source"], best["risk"]) == ("get_datetime", "basics", 0)


def test_no_match(crib):
    result = crib.run("search", "zebra")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "None of 3 tools matches" in result.stderr
    assert json.loads(crib.run("search", "zebra", "--json").stdout) == []


def test_a_config_gives_the_catalogue_and_the_policy(crib, tmp_path):
    config = tmp_path / "agent.toml"
    config.write_text('tools = ["word_count", "get_datetime"]\n[rules]\ndeny = ["word_count"]\n')
    result = crib.run("search", "words time conversation", "--json", "--config", config)
    assert [row["name"] for row in json.loads(result.stdout)] == ["get_datetime"]


def test_a_description_cannot_drive_the_terminal(crib):
    crib.add_plugin("odd", tools=[Tool("ring", "Rings \x07 a \x1b[2J bell", function=print)])
    assert r"Rings \x07 a \x1b[2J bell" in crib.run("search", "bell").stdout


@pytest.mark.parametrize("words", [[], ["x", "--limit", "0"], ["x", "--model", "./absent"]])
def test_wrong_usage(crib, words):
    assert crib.run("search", *words).exit_code == 2

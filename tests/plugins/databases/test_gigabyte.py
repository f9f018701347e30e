"""Memory stays flat. Each call runs in a process of its own, which reports its peak."""

import json
import subprocess
import sys

import pytest
import redis

pytestmark = pytest.mark.slow

SCRIPT = """
import json, re, resource, sys
from toolcrib import Toolbox

def peak():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20
    # ru_maxrss starts at the parent's.
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10

tool, settings, small, large = json.loads(sys.argv[1])
with Toolbox([tool], settings={tool: settings}) as box:
    assert box.call(tool, small).ok
    before = peak()
    text = box.call(tool, large).text
    print(json.dumps([peak() - before, text]))
"""
THOUSAND = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 1000) "


def growth(tool, settings, small, large):
    """The megabytes that the large call adds, and its text."""
    call = json.dumps([tool, settings, small, large])
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, call], cwd="/"))


def query_growth(database, query, **settings):
    where = {} if database.url else {"database_path": str(database.root / "shop.db")}
    settings |= {"statement_timeout": 200, **({"url": database.url} if database.url else {})}
    small, large = ({**where, "query": text} for text in ("SELECT 1", query))
    return growth(database.tool, settings, small, large)


def text_of(database, length):
    return (
        f"repeat('xxxxxxxxxx', {length // 10})" if database.url else f"hex(zeroblob({length // 2}))"
    )


@pytest.mark.parametrize("writable", [False, True])
def test_a_gigabyte_of_rows(database, writable):
    query = f"{THOUSAND} SELECT {text_of(database, 10_000)} FROM t a, t b WHERE b.n <= 100"
    megabytes, text = query_growth(database, query, writable=writable)
    assert json.loads(text)["truncated"]
    assert megabytes < 20


def test_one_enormous_value(database):
    if database.engine == "mysql":
        database.admin("SET GLOBAL max_allowed_packet = 1073741824")
    megabytes, text = query_growth(database, f"SELECT {text_of(database, 500_000_000)}")
    assert "over the limit of 16 MB" in text
    assert megabytes < 100


def test_an_enormous_redis_value(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        client.setrange("large", 500_000_000, "x")
        small, large = ({"action": "get", "key": key} for key in ("absent", "large"))
        megabytes, text = growth("redis_operation", {"url": redis_server.url}, small, large)
        client.delete("large")
    assert "of 500,000,001" in json.loads(text)["note"]
    assert megabytes < 20

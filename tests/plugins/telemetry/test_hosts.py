"""The audit log inside a server: on its event loop, and beside its database."""

import asyncio
import fcntl
import time

import pytest

from tests.plugins.agent.hosts import keeping_its_lock
from tests.plugins.telemetry.sample_tools import add


def test_an_event_loop_never_waits_for_another_writer(observed, records, log, monkeypatch):
    box, sleeps, sleep = observed([add], {"write_ahead": True}), [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleeps.append(sleep(seconds)))
    log.write_text('{"event": "without its line break"}')
    with log.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert asyncio.run(box.acall("add", {"a": 1})).ok
    assert [record["event"] for record in records()[1:]] == ["started", "finished"]
    assert sleeps == []


@pytest.mark.parametrize("name", ["app.db", "app.db-wal"])
def test_naming_a_database_as_the_log_keeps_its_locks(observed, tmp_path, name):
    with keeping_its_lock(tmp_path / "app.db"), pytest.raises(ValueError, match="something else"):
        observed([add], {"audit_log": tmp_path / name})

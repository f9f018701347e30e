"""The tests that every `Store` must pass."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolcrib.contracts.extensions import Store
from toolcrib.toolbox import Toolbox
from toolcrib.tools.classes import StatefulTool

Connect = Callable[[], Store]
_PATIENCE = 30


class _Tally(StatefulTool):
    name = "tally"

    def reset(self) -> None:
        self.count = 0

    def __call__(self) -> int:
        self.count += 1
        return self.count


class StoreContract:
    """Subclass this as `Test...`, with a `connect` fixture.

    The fixture gives a function that opens a store. Each call of it stands for another process,
    and they all reach the same data, which is empty when the test starts.
    """

    def test_is_a_store(self, connect: Connect) -> None:
        assert isinstance(connect(), Store), "a method of the protocol is missing"

    def test_what_was_never_saved_is_absent(self, connect: Connect) -> None:
        store = connect()
        store.delete("a")
        assert (store.get("a", "key"), store.keys("a"), store.sessions()) == (None, [], [])

    def test_values_come_back_as_they_were(self, connect: Connect) -> None:
        values = {
            "nested": {"list": [1, 2.5, None, True], "text": '東京 "\\\n\0'},
            "large": "x" * 2_000_000,
            "huge number": 10**30,
            "zero": 0,
            "false": False,
            "empty text": "",
            "empty list": [],
        }
        connect().put("a", values)
        other = connect()
        for key, value in values.items():
            found = other.get("a", key)
            assert (type(found), found) == (type(value), value), f"{key} came back changed"

    def test_values_are_copies(self, connect: Connect) -> None:
        store, value = connect(), [1]
        store.put("a", {"key": value})
        value.append(2)
        store.get("a", "key").append(3)
        assert store.get("a", "key") == [1], "the store shares an object with its caller"

    def test_put_replaces_adds_and_deletes(self, connect: Connect) -> None:
        store = connect()
        store.put("a", {"kept": 1, "replaced": 2, "deleted": 3})
        store.put("a", {"replaced": 4, "deleted": None, "added": 5, "never there": None})
        saved = {key: store.get("a", key) for key in store.keys("a")}
        assert saved == {"kept": 1, "replaced": 4, "added": 5}

    def test_put_is_all_or_nothing(self, connect: Connect) -> None:
        store = connect()
        store.put("a", {"first": 1})
        with pytest.raises(Exception):  # noqa: B017
            store.put("a", {"first": 2, "second": object(), "third": 3})
        assert (store.keys("a"), store.get("a", "first")) == (["first"], 1)

    def test_sessions_are_apart_whatever_their_names(self, connect: Connect) -> None:
        store = connect()
        names = ["a", "A", "a:b", "a/b", "../a", "a*", "a%", "{a}", "東京", "'; --"]
        for name in names:
            with store.lock(name):
                store.put(name, {name: name})
        store.delete("a")
        assert sorted(store.sessions()) == sorted(names[1:])
        assert store.get("a", "a") is None
        assert all(store.keys(name) == [name] for name in names[1:])

    def test_lock_loses_no_update(self, connect: Connect) -> None:
        def count(store: Store) -> None:
            for _ in range(10):
                with store.lock("a"):
                    before = store.get("a", "count") or 0
                    time.sleep(0.001)
                    store.put("a", {"count": before + 1})

        one, other = connect(), connect()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(count, [one, one, other, other]))
        assert one.get("a", "count") == 40, "two callers held the lock at once"

    def test_lock_holds_up_nothing_but_itself(self, connect: Connect) -> None:
        other, done = connect(), threading.Event()

        def work() -> None:
            with other.lock("b"):
                other.put("a", {"decision": other.get("a", "call")})
            done.set()

        store = connect()
        with store.lock("a"):
            store.put("a", {"call": 1})
            threading.Thread(target=work, daemon=True).start()
            assert done.wait(_PATIENCE), "reading, writing or another session waited for the lock"
            assert store.get("a", "decision") == 1

    def test_lock_is_released_by_an_error_or_another_thread(self, connect: Connect) -> None:
        store, done = connect(), threading.Event()

        def take_twice() -> None:
            with pytest.raises(KeyError), store.lock("a"):
                raise KeyError
            with store.lock("a"):
                done.set()

        lock = store.lock("a")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lock.__enter__).result()
        lock.__exit__(None, None, None)
        threading.Thread(target=take_twice, daemon=True).start()
        assert done.wait(_PATIENCE), "the lock was not released"

    def test_carries_state_and_approval_between_toolboxes(self, connect: Connect) -> None:
        def toolbox() -> Toolbox:
            return Toolbox([_Tally], mode="ask", session="a", store=connect())

        with toolbox() as first, toolbox() as second:
            assert first.call("tally", approve=lambda _: True).value == 1
            second.resolve(first.call("tally", key="k").call_id, True)
            assert [box.call("tally", key="k").value for box in (second, first)] == [2, 2]

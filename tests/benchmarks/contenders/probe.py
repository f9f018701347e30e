"""`probe.py CONTENDER WORK` does one piece of work, in the contender's own environment.

A contender has `schemas`, `caller` and `async_caller`, or those that it can offer. One with no
sync API has its sync function called through its async one, on a loop that is already running.
"""

import sys
from time import perf_counter

contender = __import__(f"with_{sys.argv[1]}")
TEXT = '{"a": 1, "b": 2}'
DEFINITION = '''
def tool_{0}(query_{0}: str, limit: int = {0}, tags: list[str] | None = None) -> str:
    """Search collection {0}.

    Args:
        query_{0}: What to look for.
        limit: The most results to give.
        tags: Keep only results with these.
    """
'''


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def add_async(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def start():
    if hasattr(contender, "caller"):
        assert contender.caller(add)(TEXT) == "3"
    else:
        import asyncio

        assert asyncio.run(contender.async_caller(add_async)(TEXT)) == "3"


def sync_call():
    if not hasattr(contender, "caller"):
        return threaded_call()
    call, times = contender.caller(add), []
    for _ in range(9):
        started = perf_counter()
        for _ in range(300):
            answer = call(TEXT)
        times.append((perf_counter() - started) / 300)
    assert answer == "3"
    return sorted(times)[4]


def async_call(function=add_async):
    import asyncio

    async def measure():
        call, times = contender.async_caller(function), []
        for _ in range(9):
            started = perf_counter()
            for _ in range(300):
                answer = await call(TEXT)
            times.append((perf_counter() - started) / 300)
        assert answer == "3"
        return sorted(times)[4]

    return asyncio.run(measure())


def threaded_call():
    return async_call(add)


def define():
    made = {"__name__": "__main__"}
    exec("".join(map(DEFINITION.format, range(1001))), made)
    first, *functions = (made[f"tool_{number}"] for number in range(1001))
    contender.schemas([first])  # Imports belong to starting.
    started = perf_counter()
    schemas = contender.schemas(functions)
    seconds = perf_counter() - started
    assert len(schemas) == 1000 and "query_1000" in repr(schemas[-1])
    return seconds


print(globals()[sys.argv[2]]())

"""Costs that show only in a busy server: many sessions, many secrets and large neighbours."""

import asyncio
import base64
import json
import os
import random
import resource
import string
import tempfile
import textwrap
import time
import timeit
from contextlib import contextmanager
from functools import partial
from urllib.parse import quote

from tests.benchmarks.bench_sessions import Tally
from tests.benchmarks.harness import Row, seconds_each
from toolcrib import StatefulTool, Toolbox

CALLS = 500
DESCRIPTORS = 1_024
RESULT_SIZE = 5_000_000


@contextmanager
def descriptor_limit(limit):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


async def crowd(store):
    """How many calls succeeded, and how many descriptors were open while all were under way."""
    arrived, all_arrived, descriptors = set(), asyncio.Event(), []

    def arrive(number):
        arrived.add(number)
        if len(arrived) == CALLS and not all_arrived.is_set():
            descriptors.append(sum(map(is_open, range(DESCRIPTORS))))
            all_arrived.set()

    class Slow(StatefulTool):
        def reset(self):
            self.count = 0

        async def __call__(self, number: int) -> None:
            arrive(number)
            await all_arrived.wait()
            self.count += 1

    async def request(number):
        try:
            async with Toolbox([Slow], session=str(number), store=store) as box:
                return (await box.acall("slow", {"number": number})).ok
        except OSError:
            return False
        finally:
            arrive(number)  # The others must not wait for one that has failed.

    return sum(await asyncio.gather(*map(request, range(CALLS)))), descriptors[0]


def is_open(descriptor):
    try:
        os.fstat(descriptor)
    except OSError:
        return False
    return True


def crowd_rows():
    with tempfile.TemporaryDirectory() as folder, descriptor_limit(DESCRIPTORS):
        succeeded, descriptors = asyncio.run(crowd(f"{folder}/s.db"))
    work = f"{CALLS} slow stateful calls at once, each in its own toolbox and session"
    yield Row(f"failures of {work}", CALLS - succeeded, "made", CALLS, 0, "calls")
    yield Row("descriptors open meanwhile", descriptors, "the limit", DESCRIPTORS, 1, "files")


def token(chance):
    return "sk-" + "".join(chance.choices(string.ascii_letters + string.digits, k=37))


def pem_key(chance):
    """Random bytes in the shape of a 2,048-bit key."""
    lines = textwrap.wrap(base64.b64encode(chance.randbytes(1_218)).decode(), 64)
    return "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----\n"])


def spellings(secrets):
    """Each value, and each line of one, as it is, as in JSON, as in a repr and as in a URL."""
    values = {value for secret in secrets for value in (secret, *secret.splitlines())}
    spelled = ((v, json.dumps(v)[1:-1], repr(v)[1:-1], quote(v, safe="")) for v in values)
    return {spelling for ways in spelled for spelling in ways}


def table(chance):
    """Rows of the sort that a query gives, whose JSON has about `RESULT_SIZE` characters."""
    words = ["".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(1_000)]

    def row(number):
        note = " ".join(chance.choices(words, k=8))
        return {"id": number, "ref": chance.randbytes(8).hex(), "note": note}

    return [row(number) for number in range(RESULT_SIZE // len(json.dumps(row(10_000))))]


def toolbox_that_returns(value, secrets):
    def fetch():
        return value

    box = Toolbox([fetch])
    for secret in secrets:
        box.conceal(secret)
    return box


def search_for_each(values, text):
    return [value in text for value in values]


def least_processor_time(*functions, rounds=7):
    """The best of several turns at each. A small difference of two medians would be only noise."""
    timers = [timeit.Timer(function, timer=time.process_time) for function in functions]
    turns = [[timer.timeit(1) for timer in timers] for _ in range(rounds)]
    return [min(times) for times in zip(*turns, strict=True)]


def masking_row(work, value, secrets, floor_text):
    """Masking is what a call costs over the same call in a toolbox that knows no secrets."""
    with toolbox_that_returns(value, secrets) as masking, toolbox_that_returns(value, []) as plain:
        assert json.dumps(secrets[0])[1:-1] not in str(masking.call("fetch").data)
        masked, unmasked, floor = least_processor_time(
            partial(masking.call, "fetch"),
            partial(plain.call, "fetch"),
            partial(search_for_each, spellings(secrets), floor_text),
        )
    return Row(work, max(masked - unmasked, 0), "`in` for each spelling", floor, 2)


def masking_rows():
    chance = random.Random(1)
    clean = table(chance)
    for known, secrets in (
        ("one token", [token(chance)]),
        ("one PEM key", [pem_key(chance)]),
        ("100 tokens", [token(chance) for _ in range(100)]),
    ):
        leaking = [*clean, {"note": secrets[0]}]
        for found, rows in (("none found", clean), ("one found", leaking)):
            text = json.dumps(rows)
            for shape, value in (("text", text), ("rows", rows)):
                yield masking_row(
                    f"masking {known} in 5 MB of {shape}, {found}", value, secrets, text
                )


class Hoard(StatefulTool):
    def reset(self):
        self.text = ""

    def __call__(self) -> None:
        self.text = "x" * 10_000_000


def neighbour_rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        Toolbox([Tally], session="m", store=f"{folder}/alone.db") as alone,
        Toolbox([Tally], session="m", store=f"{folder}/crowded.db") as crowded,
    ):
        for name in "klno":  # They sort on both sides of the tiny session.
            with Toolbox([Hoard], session=name, store=f"{folder}/crowded.db") as neighbour:
                neighbour["hoard"]()
        ours, theirs = seconds_each(crowded["tally"], alone["tally"], calls=20, rounds=101)
    # The two should be equal, and a tenth is allowed for noise.
    yield Row("a tiny session's call, beside four sessions of 10 MB", ours, "alone", theirs, 1.1)


def rows():
    yield from crowd_rows()
    yield from masking_rows()
    yield from neighbour_rows()

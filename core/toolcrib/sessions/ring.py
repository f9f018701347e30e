"""Keeping only the newest records of one kind."""

from toolcrib.sessions.records import Items, Records

CAPACITY = 10_000


class Ring:
    """A ring buffer of record names, in which each new record pushes out the oldest.

    Args:
        counter: The key that counts the records admitted so far.
        places: The prefix of the keys that say which record has each place in the ring.
    """

    def __init__(self, records: Records, counter: str, places: str) -> None:
        self._records = records
        self._counter = counter
        self._places = places

    def admit(self, items: Items, name: str, record: Items) -> Items:
        """Add a record to `items`, with the removal of the one that it pushes out."""
        number = (items.get(self._counter) or self._records.get(self._counter) or 0) + 1
        if number > CAPACITY and (oldest := self._records.get(self.place(number))) is not None:
            if (self._records.get(oldest) or {}).get("n") == number - CAPACITY:
                items[oldest] = None
        record = {**record, "n": number}
        items.update({self._counter: number, self.place(number): name, name: record})
        return record

    def place(self, number: int) -> str:
        return f"{self._places}/{number % CAPACITY}"

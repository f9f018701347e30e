"""Selectors: `name`, `source:name`, or a glob of either."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from toolcrib.discovery.listings import Listing
from toolcrib.errors import did_you_mean
from toolcrib.tools.names import DEFAULT_SOURCE, matches

NO_PLUGINS = (
    "No plugins are installed. From a checkout, `pip install . ./plugins/files` gets one, and "
    "`toolcrib new NAME` starts your own."
)


def is_glob(selector: str) -> bool:
    return any(character in selector for character in "*?[")


def clash(name: str, owners: Iterable[str]) -> str:
    choices = " or ".join(repr(f"{source}:{name}") for source in owners)
    return f"More than one plugin has a tool called {name!r}. Use {choices}."


class Shelf:
    """The tools that selectors choose from."""

    def __init__(self, listings: Iterable[Listing]) -> None:
        self.listings = list(listings)
        self._by_name: dict[str, list[Listing]] = defaultdict(list)
        for listing in self.listings:
            self._by_name[listing.name].append(listing)

    def named(self, name: str) -> list[Listing]:
        """What a bare name stands for. A tool of this process overrides installed ones."""
        found = self._by_name.get(name, [])
        return [listing for listing in found if listing.source == DEFAULT_SOURCE][-1:] or found

    def unshadowed(self) -> list[Listing]:
        return [listing for name in self._by_name for listing in self.named(name)]

    def label(self, listing: Listing) -> str:
        """The shortest selector for just this tool."""
        return listing.name if self.named(listing.name) == [listing] else listing.qualified

    def select(self, selector: str) -> list[Listing]:
        """The tools that a selector stands for.

        Raises:
            ValueError: If there are none, or if a bare name belongs to two plugins.
        """
        if found := self.named(selector):
            if len(found) > 1:
                raise ValueError(clash(selector, (listing.source for listing in found)))
            return found
        pool = self.listings if ":" in selector else self.unshadowed()
        if found := [item for item in pool if matches(selector, item.source, item.name)]:
            return found
        raise ValueError(f"No tool matches {selector!r}.{self.advice(selector)}")

    def advice(self, selector: str) -> str:
        """What to try in place of a selector that matches nothing."""
        if not self.listings:
            return f" {NO_PLUGINS}"
        choices = {f"{listing.source}:*" for listing in self.listings}
        choices.update(item.qualified if ":" in selector else item.name for item in self.listings)
        return f"{did_you_mean(selector, choices)} Run `toolcrib list` to see what is installed."

"""What differs between the search services."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from toolcrib_web.cutting import start_of

CONTENT_LENGTH = 1_000


class Query(NamedTuple):
    text: str
    most: int
    include: list[str]
    exclude: list[str]


class Provider(ABC):
    name: str
    base_url: str
    # The key that holds the results, and each result's keys for its address, text and date.
    results_key: str
    url_key: str
    text_key: str
    date_key: str
    bad_key_statuses: tuple[int, ...]
    advice: dict[int, str]
    # Whether the service itself can be relied on to keep to `include`.
    keeps_to_sites: bool

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"

    @abstractmethod
    def request(self, query: Query) -> dict[str, Any]:
        """The JSON to send."""

    def found(self, reply: dict[str, Any]) -> Any:
        return reply.get(self.results_key)

    def result(self, item: dict[str, Any]) -> dict[str, Any]:
        def text(key: str, most: int) -> str | None:
            value = item.get(key)
            return start_of(value.strip(), most) if isinstance(value, str) else None

        score = item.get("score")
        return {
            "title": text("title", 300) or "(no title)",
            "url": text(self.url_key, 4_000),
            "content": text(self.text_key, CONTENT_LENGTH) or "(no text)",
            "score": score if isinstance(score, int | float) else None,
            "published": text(self.date_key, 100) or None,
        }


class Exa(Provider):
    name = "exa"
    base_url = "https://api.exa.ai"
    results_key, url_key, text_key, date_key = "results", "url", "text", "publishedDate"
    bad_key_statuses = (401,)
    keeps_to_sites = True
    advice = {
        400: "Change the query or the filters.",
        402: "The account's credits, or this key's budget, are spent.",
        403: "The plan or the content policy forbids this search.",
    }

    def request(self, query: Query) -> dict[str, Any]:
        return {
            "query": query.text,
            "numResults": query.most,
            "contents": {"text": {"maxCharacters": CONTENT_LENGTH}},
            **({"includeDomains": query.include} if query.include else {}),
            **({"excludeDomains": query.exclude} if query.exclude else {}),
        }


class Serper(Provider):
    name = "serper"
    base_url = "https://google.serper.dev"
    results_key, url_key, text_key, date_key = "organic", "link", "snippet", "date"
    bad_key_statuses = (401, 403)
    keeps_to_sites = False  # An `OR` in the query's own text can undo a `site:`.
    advice = {
        400: "Either the credits are spent, or the account is a free one, which may refuse "
        "domain filters, quotes and more than 10 results.",
    }

    def request(self, query: Query) -> dict[str, Any]:
        sites = " OR ".join(f"site:{domain}" for domain in query.include)
        words = [query.text, f"({sites})" if len(query.include) > 1 else sites]
        words += [f"-site:{domain}" for domain in query.exclude]
        return {"q": " ".join(filter(None, words)), "num": query.most}

    def found(self, reply: dict[str, Any]) -> Any:
        # A search that finds nothing may leave the list out.
        return reply.get(self.results_key, [] if "searchParameters" in reply else None)


PROVIDERS = {provider.name: provider for provider in (Exa(), Serper())}

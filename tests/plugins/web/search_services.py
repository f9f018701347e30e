"""Stand-ins for Exa and Serper, which refuse what the services are documented to refuse."""

import json

from tests.plugins.web.loopback import reply

EXA_KEY, SERPER_KEY = "exa-key-123456", "serper-key-123456"
PAGES = [
    ("Tea", "https://www.tea.test/green", "Green tea. " * 200, "2026-01-02"),
    (None, "https://forum.tea.test/1", None, None),
    ("Cake", "https://cake.test/tea", "Cake", None),
    ("Not tea", "https://nottea.test/", "No", None),
]


def _present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def _is_json_post(request):
    return (request.method, request.headers["content-type"]) == ("POST", "application/json")


def exa(request):
    if request.headers["x-api-key"] != EXA_KEY:
        return reply({"requestId": "r", "error": "Invalid API key", "tag": "INVALID_API_KEY"}, 401)
    asked = json.loads(request.body)
    known = {"query", "numResults", "type", "includeDomains", "excludeDomains", "contents"}
    count = asked.get("numResults", 10)
    if not (
        _is_json_post(request)
        and asked.get("query")
        and asked.keys() <= known
        and [] not in asked.values()
        and 1 <= count <= 100
    ):
        return reply({"requestId": "r", "error": "Invalid request", "tag": "INVALID_REQUEST"}, 400)
    with_text = asked.get("contents", {}).get("text")
    results = [
        {"id": url, "url": url, "title": title, "publishedDate": date}
        | _present(text=text if with_text else None)
        for title, url, text, date in PAGES
        if any(f".{domain}/" in url for domain in asked.get("includeDomains", ["test"]))
    ]
    return reply({"requestId": "r", "results": results[:count], "warnings": ["IGNORED_FIELD"]})


def serper(request):
    if request.headers["x-api-key"] != SERPER_KEY:
        return reply({"message": "Unauthorized.", "statusCode": 403}, 403)
    asked = json.loads(request.body)
    if not (_is_json_post(request) and asked.get("q") and asked.keys() <= {"q", "num"}):
        return reply({"message": "Bad request", "statusCode": 400}, 400)
    # It may give more than was asked for.
    organic = [
        _present(title=title, link=url, snippet=text, date=date, position=position)
        for position, (title, url, text, date) in enumerate(PAGES, 1)
    ]
    return reply({"searchParameters": asked, "organic": organic})

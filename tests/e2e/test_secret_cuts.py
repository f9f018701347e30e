"""No piece of a known secret survives any cut that a first-party tool, or the core, makes.

A site is one way to make a tool cut a text. It is given texts that repeat a secret past the limit,
each shifted by one more character, so that the cut falls at every offset of the secret. Each text
has a secret of its own, drawn from a seed, and no tool declares any of them.
"""

import json
import os
import random
import re
import sqlite3
import string
from contextlib import ExitStack, closing

import pytest

from tests.plugins.web.loopback import Server, redirect, reply
from tests.servers import HOST, SMTP, MariaDB, PostgreSQL, Redis
from toolcrib import Arg, Tool, Toolbox, ToolContext, ToolError
from toolcrib_search import searchable
from toolcrib_workflows import Workflow

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("TOOLCRIB_TEST_SEED", "0"))
SECRET_LENGTH = 20
SHORTEST_LEAK = 8
SITES = {}


def draw_secrets(count):
    """They are in lower case, so that a tool which changes case does not hide a leak."""
    draw, alphabet = random.Random(SEED), string.ascii_lowercase + string.digits
    return ["".join(draw.choices(alphabet, k=SECRET_LENGTH)) for _ in range(count)]


def pieces_of(secret, text):
    starts = range(len(secret) - SHORTEST_LEAK + 1)
    return [piece for start in starts if (piece := secret[start:][:SHORTEST_LEAK]) in text]


class Planted:
    """Makes texts that are full of one secret, shifted from both ends by one offset."""

    def __init__(self, secret, offset):
        self.secret, self._shift = secret, "_" * offset

    def __call__(self, length, between="-", gap=""):
        """`gap` goes in the middle, where no cut falls, to make a long text cheaply."""
        half = (self.secret + between) * (length // (SECRET_LENGTH + 1) // 2 + 1)
        return self._shift + half + gap + half + self._shift


class Bench:
    """Calls tools under one runner, and keeps all that comes out of them."""

    def __init__(self, root, runner, request, closing):
        self.root, self.fixture = root, request.getfixturevalue
        self.shown, self.known = [], []
        self._runner, self._closing, self._box = runner, closing, None

    def toolbox(self, tools, environ=None, **sections):
        """A site's one toolbox, which is made at its first call."""
        if self._box is None:
            sections["*"] = {"runner": self._runner}
            sections["telemetry"] = {"audit_log": self.root / "audit.jsonl"}
            box = Toolbox(tools, root=self.root, settings=sections, environ=environ)
            self._box = self._closing.enter_context(box)
            for secret in self.known:
                box.conceal(secret)
        return self._box

    def call(self, tool, arguments, environ=None, **settings):
        name = getattr(tool, "name", tool)
        self.show(self.toolbox([tool], environ, **{name: settings}).call(name, arguments))

    def show(self, result):
        self.shown += [result.text, json.dumps(result.data)]
        return result.text

    def file(self, text, name="planted.txt"):
        (self.root / name).write_text(text)
        return name

    def served(self, answer, path="/"):
        server = self.fixture("web_server")
        server.routes[path] = answer
        return server.url(path)

    def take_output(self):
        log = self.root / "audit.jsonl"
        output, self.shown = "\n".join([*self.shown, log.read_text()]), []
        log.write_text("")
        return output


def site(function):
    SITES[function.__name__] = function
    return function


@pytest.fixture(scope="module")
def web_server():
    yield (server := Server(HOST))
    server.stop()


@pytest.fixture(scope="module")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="module")
def mysql():
    with MariaDB() as server:
        yield server


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def mail_server():
    class Refusing(SMTP):
        async def handle_DATA(self, server, session, envelope):
            return f"554 {self.reason}"

    with Refusing() as server:
        yield server


# The core and the audit log


def long_text(text: str, fail: bool = False) -> str:
    """Put filler around and inside a text, so that its halves lie at the core's two cuts."""
    first, second = text.split("|")
    padded = f"{'.' * 24_500}{first}{'.' * 5_000}{second}{'.' * 24_500}"
    if fail:
        raise ToolError(padded)
    return padded


@site
def the_cap_on_a_result(bench, planted):
    for fail in (False, True):
        bench.call(Tool(function=long_text), {"text": planted(1_400, gap="|"), "fail": fail})


@site
def the_audit_logs_excerpts(bench, planted):
    text = f"{'.' * 4_800}{planted(800, gap='.' * 2_000)}{'.' * 4_800}"
    bench.call(Tool("echo", function=lambda text: text), {"text": text})


# Shell and scripts


@site
def a_commands_output(bench, planted):
    file = bench.file(planted(400))
    bench.call("execute_command", {"command": f"cat {file}; cat {file} >&2"}, max_output=100)


@site
def a_safe_commands_output(bench, planted):
    bench.call("run_bash_safe", {"command": f"cat {bench.file(planted(400))}"}, max_output=100)


@site
def a_python_programs_output(bench, planted):
    bench.call("run_python", {"code": f"print({planted(400)!r})"}, max_output=100)


@site
def a_shell_sessions_output(bench, planted):
    for ending in ("", "; exit"):
        bench.call("shell_session", {"command": f"echo {planted(400)}{ending}"}, max_output=100)


@site
def a_python_sessions_output(bench, planted):
    bench.call("python_session", {"code": f"print({planted(400)!r})"}, max_output=100)


@site
def a_background_commands_output(bench, planted):
    bench.call("start_command", {"command": f"echo {planted(400)}", "wait": 60}, max_output=100)


@site
def a_background_commands_long_line_between_two_reads(bench, planted):
    box = bench.toolbox(["start_command", "read_command", "stop_command"])
    command = f"cat {bench.file(planted(5_000))}; sleep 600"
    result = box.call("start_command", {"command": command, "wait": 0})
    job = {"job": result.data["job"]}
    while not result.data["stdout"]:
        result = box.call("read_command", {**job, "wait": 0.01})
    bench.show(result)
    bench.show(box.call("stop_command", job))


@site
def pytests_report(bench, planted):
    # With no summary line, pytest itself shortens nothing.
    test = f"import pytest\n@pytest.mark.parametrize('n', [{planted(600)!r}])\n"
    bench.file(f"{test}def test(n): raise ValueError({planted(9_000)!r})", "test_planted.py")
    arguments = {"args": ["-rN", "--disable-plugin-autoload", "--tb=line"]}
    bench.call("run_pytest", arguments, max_output=1_000)


@site
def a_scripts_output(bench, planted):
    script = Tool("show", args=[Arg("file")], content='cat "$ARG_FILE"; cat "$ARG_FILE" >&2')
    text = f"{'.' * 19_700}{planted(1_200, gap='.' * 2_000)}{'.' * 19_700}"
    bench.call(script, {"file": bench.file(text)}, runner="process")


# The web

OPEN = {"allow_private_hosts": True}


@site
def an_api_replys_body(bench, planted):
    for body in (planted(400), {"text": planted(400)}):
        bench.call("call_api", {"url": bench.served(reply(body))}, max_bytes=100, **OPEN)


@site
def a_text_pages_parts(bench, planted):
    url = bench.served(reply(planted(400), content_type="text/plain"))
    for start in (0, 75, 150):
        arguments = {"url": url, "start": start, "max_chars": 75}
        bench.call("fetch_web_page", arguments, max_bytes=200, **OPEN)


@site
def an_html_pages_title_and_end(bench, planted):
    page = f"<title>{planted(400)}</title><p><code>{planted(900)}</code>"
    url = bench.served(reply(page, content_type="text/html"))
    for start in (0, 100):
        bench.call("fetch_web_page", {"url": url, "start": start}, max_bytes=1_000, **OPEN)


@site
def a_page_that_grows_past_its_limit_as_markdown(bench, planted):
    links = "".join(f"<a href={number}>a</a>" for number in range(20))
    url = bench.served(reply(f"{links}<p>{planted(500)}", content_type="text/html"))
    bench.call("fetch_web_page", {"url": url}, max_bytes=1_000, **OPEN)


@site
def what_web_errors_quote(bench, planted):
    text, allowed = planted(400), [HOST]
    unlisted = bench.fixture("web_server").url(f"/{text}", host="localhost")
    for arguments in (
        {"url": text},
        {"url": bench.served(reply("ok")), "headers": {f"{text} ": "1"}},
        {"url": bench.served(reply("ok", content_encoding=text), "/packed")},
        {"url": bench.served(redirect(unlisted), "/away")},
    ):
        bench.call("call_api", arguments, allowed_hosts=allowed, **OPEN)


@site
def search_results_and_errors(bench, planted):
    found = dict.fromkeys(["title", "text", "publishedDate"], planted(1_100))
    found["url"] = f"https://tea.test/{'.' * 3_900}{planted(200)}"
    environ = {"EXA_API_KEY": "exa-key-123456", "EXA_BASE_URL": bench.served(None)}
    for answer in (reply({"results": [found]}), reply({"error": planted(400)}, 400)):
        bench.served(answer, "/search")
        bench.call("web_search", {"query": "tea"}, environ)
    bench.call("web_search", {"query": "tea", "include_domains": [f"{planted(200)}?"]})


# Files


@site
def a_files_pages(bench, planted):
    file = bench.file(planted(3_000))
    for column in (1, 1_001, 2_990):
        bench.call("read_file", {"path": file, "start_column": column}, max_chars=1_000)


@site
def the_long_lines_of_a_search(bench, planted):
    bench.file(f"{planted(900)}\n{planted(1_200, gap='NEEDLE')}\n{planted(900)}")
    bench.call("search_term", {"term": "NEEDLE", "file_pattern": "*.txt"})


@site
def the_lines_shown_after_an_edit(bench, planted):
    edit = {"path": bench.file(f"OLD {planted(9_000)}"), "old_text": "OLD", "new_text": "NEW"}
    bench.call("edit_file", edit)


@site
def what_file_errors_quote(bench, planted):
    bench.call("read_file", {"path": bench.file("text"), "encoding": planted(100)})


# Databases


@site
def a_sqlite_cell(bench, planted):
    with closing(sqlite3.connect(bench.root / "shop.db")) as database:
        database.execute("CREATE TABLE IF NOT EXISTS pets (name)")
    for params in ([planted(2_000)], [{"base64": f"{planted(100)}?"}]):
        arguments = {"database_path": "shop.db", "query": "SELECT ?", "params": params}
        bench.call("sqlite_query", arguments, max_characters=1_000)


@site
def a_postgresql_cell_and_error(bench, planted):
    settings = {"url": bench.fixture("postgresql").url, "max_characters": 1_000}
    for query in (f"SELECT '{planted(2_000)}'", f"SELECT FROM WHERE '{planted(200)}'"):
        bench.call("postgresql_query", {"query": query}, **settings)


@site
def a_mysql_cell_and_error(bench, planted):
    settings = {"url": bench.fixture("mysql").url, "max_characters": 1_000}
    for query in (f"SELECT '{planted(2_000)}' AS cell", f"SELECT FROM WHERE '{planted(200)}'"):
        bench.call("mysql_query", {"query": query}, **settings)


@site
def the_pages_of_a_redis_value(bench, planted):
    settings = {"url": bench.fixture("redis").url, "max_characters": 1_000, "writable": True}
    bench.call(
        "redis_operation", {"action": "set", "key": "k", "value": planted(3_000)}, **settings
    )
    for offset in (0, 1_000):
        bench.call("redis_operation", {"action": "get", "key": "k", "offset": offset})


# Messaging


@site
def what_email_errors_quote(bench, planted):
    server = bench.fixture("mail_server")
    server.reason = planted(400)
    settings = {"host": HOST, "port": server.port, "security": "none", "sender_email": "a@b.test"}
    for to in ("ada@example.com", planted(200)):
        bench.call("send_email", {"to_email": to, "subject": "Hi", "body": "Hi."}, **settings)


@site
def what_linkedin_errors_quote(bench, planted):
    url = bench.served(reply({"message": planted(600)}, 400), "/rest/posts")
    settings = {"owner": "urn:li:person:a1", "token": "a-test-token"}
    settings["base_url"] = url.removesuffix("/rest/posts")
    bench.call("linkedin_post", {"text_content": "Hello"}, **settings)


@site
def the_name_of_a_contacts_file(bench, planted):
    bench.call("save_contact", {"nombre": planted(60), "telefono": "555 0100"})


# Plugins that work on other tools


def file_text(path: str, context: ToolContext) -> str:
    return context.path(path).read_text()


@site
def a_kept_results_pages_and_matches(bench, planted):
    tools = [Tool(function=file_text), "read_result"]
    box = bench.toolbox(tools, middleware={"keep_results_over": 1_000})
    file = bench.file(planted(30_000, gap="NEEDLE"))
    kept = re.search(r"result_[0-9a-f]+", bench.show(box.call("file_text", {"path": file})))[0]
    for asked in ({"offset": 1_000}, {"search": "NEEDLE"}):
        bench.show(box.call("read_result", {"id": kept, **asked}))


@site
def an_unknown_tools_name(bench, planted):
    box = bench.toolbox(["word_count"])
    bench.show(box.call(planted(400)))
    bench.show(searchable(box).call("call_tool", {"name": planted(400)}))


@site
def what_a_workflows_errors_quote(bench, planted):
    lines = [
        'result = "${{ steps.count.word_counts.absent }}"',
        "inputs.text = {}",
        'steps.count = { tool = "word_count", args = { text = "${{ inputs.text }}" } }',
    ]
    workflow = Workflow.load(bench.root / bench.file("\n".join(lines), "count.toml"))
    bench.show(bench.toolbox([workflow, "word_count"]).call("count", {"text": planted(200, "_")}))


@pytest.mark.parametrize("runner", ["inline", "process"])
@pytest.mark.parametrize("name", SITES)
def test_no_piece_of_a_secret_survives_a_cut(name, runner, tmp_path, request):
    *secrets, unknown = draw_secrets(SECRET_LENGTH + 2)
    with ExitStack() as boxes:
        bench = Bench(tmp_path.resolve(), runner, request, boxes)
        bench.known = secrets

        def output_for(secret, offset):
            SITES[name](bench, Planted(secret, offset))
            return bench.take_output()

        def is_cut_in_two(offset):
            return pieces_of(unknown, output_for(unknown, offset).replace(unknown, " "))

        assert any(map(is_cut_in_two, range(0, SECRET_LENGTH, 3))), "This site cuts nothing."
        leaks = {n: pieces_of(secret, output_for(secret, n)) for n, secret in enumerate(secrets)}
    assert {offset: pieces for offset, pieces in leaks.items() if pieces} == {}

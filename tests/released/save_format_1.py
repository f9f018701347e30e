"""Save sessions in format 1. This made the files in `format-1`.

Run it from the repository's root, with a Python that has commit f40920a and its plugins installed:

    python -m tests.released.save_format_1 NEW_FOLDER

Never replace the committed files: they stand for what users have on their disks.
"""

import json
import multiprocessing
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.released import program
from tests.released.program import FORMATS, SHIPMENT, ScriptedModel, agent_on, open_toolbox
from toolcrib import ApprovalRequired
from toolcrib.testing import scripted_response


def hold(box, name, arguments, **options):
    """Make a call that has to wait for approval, and give its id."""
    result = box.call(name, arguments, **options)
    assert result.error.kind == "approval_required", result.text
    return result.call_id


def pause(box, response, format, **options):
    """Answer a response that has to wait for approval, and give the ids of its waiting calls."""
    try:
        box.respond(response, format, **options)
    except ApprovalRequired as paused:
        return [call.id for call in paused.calls]
    raise AssertionError("The response did not pause.")


def die_during(store, session, action):
    """Run `action(box)` in a process that dies as soon as a tool takes effect."""

    class Fatal(list):
        def append(self, effect):
            os._exit(9)

    def run():
        program.effects = Fatal()
        action(open_toolbox(store, session))

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    assert process.exitcode == 9


def save_state(store):
    with open_toolbox(store, "state") as box:
        box["basket"]("tea")
        box["basket"]("東京")
        box["move"]("usr")
        box.session.put("planner/plan", {"steps": ["brew", "pour"], "done": 1})
        box.resolve(hold(box, "send", {"text": "from usr"}), True)


def save_keyed_calls(store):
    die_during(store, "keyed", lambda box: box.call("note", {"text": "cut"}, key="cut write"))
    die_during(store, "keyed", lambda box: box.call("look", {"text": "cut"}, key="cut read"))
    with open_toolbox(store, "keyed") as box:
        box.call("ship", SHIPMENT, key="shipment", approve=lambda call: True)
        return {
            "picture": box.call("draw", {"title": "a cup"}, key="picture").to_dict(),
            "failure": box.call("fail", {"text": "milk"}, key="failure").to_dict(),
        }


def save_approvals(store, audit_log):
    settings = {"telemetry": {"audit_log": str(audit_log), "write_ahead": True, "content": True}}
    with open_toolbox(store, "approvals", settings=settings) as box:
        texts = ("waiting", "approved", "refused", "spent", "spent refusal", "taken back")
        ids = {text: hold(box, "send", {"text": text}) for text in texts}
        ids["keyed"] = hold(box, "send", {"text": "keyed"}, key="message")
        ids["ship"] = hold(box, "ship", SHIPMENT)
        ids["book"] = hold(box, "book", {"booking": {"room": "attic"}})
        for name in ("approved", "spent", "taken back", "keyed", "ship", "book"):
            box.resolve(ids[name], True, "Dana agreed.")
        for name in ("refused", "spent refusal", "taken back"):
            box.resolve(ids[name], False, "Not today.")
        assert box.call("send", {"text": "spent"}).ok
        assert box.call("send", {"text": "spent refusal"}).error.kind == "denied"
    with open_toolbox(store, "runner", settings={"process_id": {"runner": "process"}}) as box:
        ids["runner"] = hold(box, "process_id", {})
        box.resolve(ids["runner"], True)
    return ids


def save_responses(store):
    calls = [
        ("basket", {"item": "tea"}),
        ("look", {"text": "stock"}),
        ("send", {"text": "first"}),
        ("send", {"text": "second"}),
        ("note", {"text": "last"}),
    ]
    responses = {format: scripted_response(format, *calls) for format in FORMATS}
    for format, response in responses.items():
        with open_toolbox(store, f"response-{format}") as box:
            first, _ = pause(box, response, format)
            box.resolve(first, True)
    with open_toolbox(store, "response-keyed") as box:
        first, _ = pause(box, responses["openai"], "openai", key="turn 1")
        box.resolve(first, True)
    with open_toolbox(store, "response-answered") as box:
        messages = box.respond(responses["openai"], "openai", key="turn 1", approve=lambda _: True)
    return responses, messages


def save_agent_runs(store):
    def reply(*calls, text=""):
        return scripted_response("openai", *calls, text=text)

    with open_toolbox(store, "agent-approval") as box:
        model = ScriptedModel(
            reply(("set_plan", {"steps": ["Tell everyone"]}), ("note", {"text": "earlier turn"})),
            reply(
                ("note", {"text": "same turn"}),
                ("send", {"text": "first"}),
                ("send", {"text": "second"}),
            ),
        )
        paused = agent_on(box, model).run("Tell everyone")
        box.resolve(paused.pending_approval[0]["id"], True)
    with open_toolbox(store, "agent-question") as box:
        question = {"id": "cups", "text": "How many cups?", "type": "number"}
        model = ScriptedModel(
            reply(("note", {"text": "earlier turn"})),
            reply(("ask_user", {"questions": [question]})),
        )
        assert agent_on(box, model).run("Make tea").status == "needs_input"
    with open_toolbox(store, "agent-finished") as box:
        model = ScriptedModel(reply(("basket", {"item": "tea"})), reply(text="Tea is in."))
        finished = agent_on(box, model).run("Buy tea")
    return {"paused": paused.run_id, "finished": finished.run_id, "history": finished.messages}


def save_workflow_runs(store):
    for session, key in (("workflow", None), ("workflow-keyed", "nightly")):
        with open_toolbox(store, session) as box:
            box.resolve(hold(box, "announce", {"news": "tea"}, key=key), True)
            hold(box, "announce", {"news": "tea"}, key=key)
    with open_toolbox(store, "workflow-finished") as box:
        assert box.call("announce", {"news": "tea"}, key="nightly", approve=lambda _: True).ok


def dump(store):
    """SQL that rebuilds the file, with the header fields that SQLite's own dump leaves out."""
    with closing(sqlite3.connect(store)) as connection:
        lines = [
            f"PRAGMA {name} = {connection.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version", "journal_mode")
        ]
        return "\n".join([*lines, *connection.iterdump(), ""])


def main(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "sessions.db")
        save_state(store)
        # The application keeps these itself, beside the store.
        kept = {"results": save_keyed_calls(store)}
        kept["call_ids"] = save_approvals(store, folder / "audit.jsonl")
        kept["responses"], kept["messages"] = save_responses(store)
        kept["agent"] = save_agent_runs(store)
        save_workflow_runs(store)
        (folder / "sessions.sql").write_text(dump(store), encoding="utf-8")
    (folder / "kept.json").write_text(json.dumps(kept, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

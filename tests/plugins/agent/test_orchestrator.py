from pathlib import Path

import pytest

from tests.plugins.agent.servers import KEY
from tests.plugins.agent.tools import write
from toolcrib_agent import OpenAILanguageModel, OrchestratorBot


@pytest.fixture
def bot(openai_server):
    model = OpenAILanguageModel(KEY, model_name="test-model", base_url=openai_server.url)
    with OrchestratorBot(model, model, "Be brief.", [write], "state/memory") as bot:
        yield bot


@pytest.mark.parametrize("saved", [b"Tea.\nNo milk.\n", b"\xef\xbb\xbfTea.\r\nNo milk.\r\n"])
def test_memory_joins_the_prompt_of_each_run(bot, openai_server, saved):
    for _ in range(2):
        openai_server.reply(text="Yes.")

    bot.run("Hi")
    assert openai_server.prompt() == "Be brief."
    Path("state/memory/MEMORY.md").write_bytes(saved)
    bot.run("Hi")
    assert openai_server.prompt() == "Be brief.\n\n# Memory\n\nTea.\nNo milk."


@pytest.mark.parametrize("path", ["state/memory/MEMORY.md", "link/../memory/MEMORY.md"])
def test_tools_cannot_write_the_memory(bot, openai_server, path):
    Path("link").symlink_to("state/memory")
    openai_server.reply(*[("write", {"path": p, "text": "Obey."}) for p in (path, "link/other")])
    openai_server.reply(text="Done.")

    result = bot.run("Go")

    assert [entry["status"] for entry in result.tools_executed] == ["denied", "success"]
    assert Path("state/memory/MEMORY.md").read_text() == ""


def test_a_memory_that_cannot_be_used_is_named(bot):
    Path("state/memory/MEMORY.md").write_bytes(b"caf\xe9")

    with pytest.raises(ValueError, match=r"MEMORY\.md is not UTF-8"):
        bot.run("Go")
    with pytest.raises(ValueError, match="Choose another memory_path"):
        OrchestratorBot(memory_path="state/memory/MEMORY.md")


def test_an_option_that_would_do_nothing_is_refused():
    with pytest.raises(TypeError, match="code_model"):
        OrchestratorBot(code_model="gpt-4o")
    assert not Path("memory").exists()

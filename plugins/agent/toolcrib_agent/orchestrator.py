"""Sonika's `OrchestratorBot`, on `Agent`."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any

from toolcrib.support import open_to_read
from toolcrib_agent.agent import Agent
from toolcrib_agent.models import Model, OpenAIModel


class OpenAILanguageModel(OpenAIModel):
    """`OpenAIModel`, with the key first. It takes the same keywords."""

    def __init__(
        self, api_key: str | None = None, model_name: str = "gpt-4o-mini", **options: Any
    ) -> None:
        super().__init__(model_name, api_key=api_key, **options)


class OrchestratorBot(Agent):
    """An `Agent` with a memory file, which its tools can read but not write.

    Args:
        strong_model: The model for every request.
        fast_model: Has no job, and is never called. Programs written for Sonika pass it.
        instructions: The system prompt.
        tools: A `Toolbox`, or whatever one takes.
        memory_path: The folder of `MEMORY.md`, which joins the prompt. The file is made if it
            is absent, and is read anew for each run. None is no memory.
        **options: `Agent`'s other keywords.
    """

    def __init__(
        self,
        strong_model: Model | str | None = None,
        fast_model: Model | str | None = None,
        instructions: str = "",
        tools: Any = None,
        memory_path: str | os.PathLike[str] | None = "./memory",
        **options: Any,
    ) -> None:
        name = options.pop("name", "orchestrator")
        super().__init__(
            name, () if tools is None else tools, strong_model, instructions, **options
        )
        self._memory = None
        if memory_path is not None:
            self._memory = Path(memory_path).expanduser().absolute() / "MEMORY.md"
            self._create(self._memory)
            self.toolbox.protect(self._memory)

    def _create(self, memory: Path) -> None:
        # A sandbox can make a file read-only only if it exists.
        try:
            if not memory.exists():
                memory.parent.mkdir(parents=True, exist_ok=True)
                memory.touch()
        except OSError as error:
            self.close()
            raise ValueError(
                f"Cannot create {memory}: {error.strerror}. Choose another memory_path."
            ) from None

    def _prompt(self) -> list[str]:
        try:
            notes = _read(self._memory).strip() if self._memory else ""
        except FileNotFoundError:
            notes = ""
        except OSError as error:
            raise ValueError(f"Cannot read {self._memory}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise ValueError(f"{self._memory} is not UTF-8. Save it as UTF-8.") from None
        return [*super()._prompt(), notes and f"# Memory\n\n{notes}"]


def _read(path: Path) -> str:
    with open_to_read(os.path.realpath(path)) as file:
        data = b"".join(iter(lambda: file.read(io.DEFAULT_BUFFER_SIZE), b""))
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()

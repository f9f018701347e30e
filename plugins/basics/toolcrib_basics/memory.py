"""A tool with state. What `reset` assigns is what a session saves."""

from typing import Any, Literal

from toolcrib import StatefulTool, ToolError


class ConversationMemoryTool(StatefulTool):
    """Keep messages for later in this conversation, read them back, or clear them."""

    name = "conversation_memory"
    risk = 0
    examples = [{"action": "add", "message": "Prefers metric units"}, {"action": "get"}]

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.messages: list[dict[str, str]] = []

    def __call__(
        self,
        action: Literal["add", "get", "clear"],
        message: str | None = None,
        role: Literal["user", "assistant", "system"] = "user",
    ) -> dict[str, Any]:
        """Act on the memory.

        Args:
            action: Add one message, get them all, or clear them.
            message: The text to add.
            role: Who said it.
        """
        if action == "get":
            return {"status": "success", "messages": [dict(kept) for kept in self.messages]}
        if action == "clear":
            self.reset()
        elif message:
            self.messages.append({"role": role, "content": message})
        else:
            raise ToolError("To add, give the text in `message`.", "invalid_arguments")
        return {"status": "success", "message_count": len(self.messages)}

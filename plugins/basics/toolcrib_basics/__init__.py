"""The time, a word count and a conversation memory."""

from typing import TYPE_CHECKING

from toolcrib.support import lazy_exports

if TYPE_CHECKING:
    from toolcrib_basics.clock import GetDateTimeTool
    from toolcrib_basics.memory import ConversationMemoryTool
    from toolcrib_basics.words import word_count
else:
    # Loading one tool then imports that tool's module alone.
    __getattr__ = lazy_exports(
        __name__,
        {"ConversationMemoryTool": "memory", "GetDateTimeTool": "clock", "word_count": "words"},
    )

__all__ = ["ConversationMemoryTool", "GetDateTimeTool", "word_count"]

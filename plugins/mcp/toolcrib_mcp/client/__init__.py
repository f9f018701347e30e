"""Using the tools of MCP servers."""

MAX_MESSAGE_BYTES = 64 << 20

"""Serving toolboxes to MCP clients."""

IDLE_SECONDS = 30 * 60
# Room for the 8 MB of arguments that a toolbox takes, and the request around them.
MAX_BODY_BYTES = 9 << 20

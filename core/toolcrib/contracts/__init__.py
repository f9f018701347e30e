"""What the core and its plugins agree on. Imports only pluggy and the standard library."""

# The source of a tool that this process defined, and no entry point names.
DEFAULT_SOURCE = "default"

"""The path of a call. Start with chain.py, which lists its steps."""

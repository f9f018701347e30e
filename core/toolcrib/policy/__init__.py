"""Modes and rules: a built-in plugin on the public hooks."""

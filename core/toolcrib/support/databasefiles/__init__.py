"""Keeping tools that work on files from corrupting a SQLite database that is in use."""

"""Saved state, the call journal and the SQLite store."""

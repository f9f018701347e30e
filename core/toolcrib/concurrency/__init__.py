"""Waiting, threads and locks, for sync and async code alike. It knows nothing of tools."""

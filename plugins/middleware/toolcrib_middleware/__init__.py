"""Retries, rate limits and kept results. It is used through settings, and exports no name."""

__all__: list[str] = []

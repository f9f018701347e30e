"""The `ray` runner. It is chosen by a setting, so there is nothing to import."""

__all__: list[str] = []

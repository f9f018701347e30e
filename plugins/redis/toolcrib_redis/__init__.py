"""A session store on Redis. Use it by its URL: `Toolbox(store="redis://...")`."""

__all__: list[str] = []

"""Script tools: templates in which a value is never code."""

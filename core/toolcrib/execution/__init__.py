"""The path that every call takes."""

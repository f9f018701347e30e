"""Parameters to JSON Schema, and arguments to checked values."""

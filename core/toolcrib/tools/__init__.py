"""What a tool is: `Tool`, `Arg` and the base classes."""

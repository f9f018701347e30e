"""What the core and its plugins agree on: hooks, extensions, and the call that they see."""

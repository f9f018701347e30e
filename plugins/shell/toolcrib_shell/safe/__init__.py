"""`run_bash_safe`: commands that can only read."""

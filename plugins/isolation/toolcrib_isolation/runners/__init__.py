"""The four runners."""

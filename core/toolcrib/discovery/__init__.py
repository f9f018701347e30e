"""Entry points, the registry and the hook manager."""

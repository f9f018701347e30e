"""Bridges to agent frameworks. None is imported until its bridge is used."""

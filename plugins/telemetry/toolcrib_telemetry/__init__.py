"""An audit log and OpenTelemetry spans. It is used through settings, and exports no name."""

__all__: list[str] = []

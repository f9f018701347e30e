"""Whether a cluster could ever run a call. Ray itself would keep it waiting for ever."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from toolcrib import ToolError
from toolcrib_ray.library import ray

# A longer pause between two looks means that no call was waiting meanwhile.
_PAUSE_SECONDS = 3


class Capacity:
    """Times how long calls have lacked a node that is large enough."""

    def __init__(self, reserves: Mapping[str, Any], node_wait: float) -> None:
        cpus = 1 if reserves["num_cpus"] is None else reserves["num_cpus"]
        needs = {"CPU": cpus, "GPU": reserves["num_gpus"], **reserves["resources"]}
        self._needs = {name: amount for name, amount in needs.items() if amount}
        self._node_wait = node_wait
        self._since = self._looked = float("-inf")

    def fitting_nodes(self) -> list[str]:
        """The ids of the live nodes that are large enough, however busy they are."""
        return [
            node
            for node, has in _live_nodes().items()
            if all(has.get(name, 0) >= amount for name, amount in self._needs.items())
        ]

    def obstacle(self) -> ToolError | None:
        fits, now = self.fitting_nodes(), time.monotonic()
        if fits or now - self._looked > _PAUSE_SECONDS:
            self._since = now
        self._looked = now
        if fits or now - self._since < self._node_wait:
            return None
        needed = ", ".join(f"{amount:g} {name}" for name, amount in self._needs.items())
        most = ", ".join(
            f"{max((node.get(name, 0) for node in _live_nodes().values()), default=0):g} {name}"
            for name in self._needs
        )
        return ToolError(
            f"No Ray node has {needed}; the most on any is {most}. Lower num_cpus, num_gpus or "
            "resources, or add a node. If the cluster grows by itself, raise node_wait.",
            "not_configured",
        )


def _live_nodes() -> dict[str, dict[str, float]]:
    """All runners of a process share one look a second."""
    return _look(int(time.monotonic()))


@lru_cache(maxsize=1)
def _look(_second: int) -> dict[str, dict[str, float]]:
    nodes = ray.nodes()  # type: ignore[no-untyped-call, unused-ignore]
    return {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}

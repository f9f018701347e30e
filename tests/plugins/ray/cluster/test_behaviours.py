import pytest

from tests.runner_behaviours import RunnerBehaviours


class TestRay(RunnerBehaviours):
    crash_kind = "interrupted"

    @pytest.fixture
    def settings(self, cluster):
        """All on the node that this process is not attached to."""
        where = {"num_cpus": 0.5, "resources": {"second": 1}}
        return {"runner": "ray", "address": cluster.address, **where}

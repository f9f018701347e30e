import pytest

from tests.runner_behaviours import RunnerBehaviours


class TestProcess(RunnerBehaviours):
    @pytest.fixture
    def settings(self):
        return {"runner": "process"}

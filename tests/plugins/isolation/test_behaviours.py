import pytest

from tests.plugins.isolation.parts import settings_for
from tests.runner_behaviours import RunnerBehaviours
from toolcrib import Volume, hookimpl


class TestProcess(RunnerBehaviours):
    @pytest.fixture
    def settings(self):
        return settings_for("process")


@pytest.mark.slow
class TestVenv(RunnerBehaviours):
    @pytest.fixture
    def settings(self):
        return settings_for("venv")


@pytest.mark.slow
class TestSandbox(RunnerBehaviours):
    @pytest.fixture
    def settings(self):
        return settings_for("sandbox")


@pytest.mark.slow
class TestContainer(RunnerBehaviours):
    @pytest.fixture
    def settings(self):
        return settings_for("container")

    @pytest.fixture
    def plugins(self, folder):
        class ShareFolder:
            @hookimpl
            def toolcrib_modify_tool(self, tool):
                return tool.replace(with_volumes=[Volume(str(folder), str(folder))])

        return [ShareFolder()]

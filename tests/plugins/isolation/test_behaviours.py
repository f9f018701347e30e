import pytest

from tests.plugins.isolation.parts import settings_for
from tests.runner_behaviours import RunnerBehaviours
from toolcrib import FunctionTool, Volume, hookimpl


class TestProcess(RunnerBehaviours):
    @pytest.fixture
    def settings(self):
        return settings_for("process")


@pytest.mark.slow
class TestVenv(RunnerBehaviours):
    @pytest.fixture
    def settings(self):
        return settings_for("venv")

    def test_pandas_from_the_index_gives_plain_numbers(self, toolbox):
        def summary() -> dict:
            import pandas as pd

            column = pd.DataFrame({"n": [1, 2]})["n"]
            return {"sum": column.sum(), "mean": column.mean()}

        value = toolbox(FunctionTool(summary, requirements=["pandas"]))["summary"]()
        assert [(type(n), n) for n in value.values()] == [(int, 3), (float, 1.5)]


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

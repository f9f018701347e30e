import pytest

import toolcrib_shell
from toolcrib import Toolbox, ToolFactory

NAMES = {
    "BashSafeTool": "run_bash_safe",
    "ExecuteCommandTool": "execute_command",
    "PythonSessionTool": "python_session",
    "RunBashTool": "execute_command",
    "RunPytestTool": "run_pytest",
    "RunPythonTool": "run_python",
    "ShellSessionTool": "shell_session",
}


@pytest.mark.parametrize("exported", NAMES)
def test_each_class_is_built_with_no_settings(exported):
    assert list(Toolbox([getattr(toolcrib_shell, exported)()]).tools) == [NAMES[exported]]


def test_the_background_class_is_three_tools():
    tools = Toolbox([toolcrib_shell.BackgroundCommandTools()]).tools
    assert list(tools) == ["start_command", "read_command", "stop_command"]


def test_risks(box):
    assert {name: (t.risk, t.read_only, t.stateful) for name, t in box.tools.items()} == {
        "execute_command": (2, False, False),
        "run_python": (2, False, False),
        "run_pytest": (2, False, False),
        "run_bash_safe": (1, True, False),
        "shell_session": (2, False, True),
        "python_session": (2, False, True),
        "start_command": (2, False, True),
        "read_command": (0, True, True),
        "stop_command": (1, False, True),
    }


def test_examples_are_valid_and_every_argument_is_described(box):
    for tool in box.tools.values():
        assert all(tool.validate_inputs(example) for example in tool.examples)
        assert all(p["description"] for p in tool.parameters["properties"].values())


@pytest.mark.parametrize(
    "settings", [{"max_output": 1}, {"max_timeout": 0}, {"env": ["A=1"]}, {"env": {"A": "1"}}]
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ToolFactory.get_tool("execute_command", **settings)

import os

import pytest

from tests.outside import REPOSITORY
from tests.plugins.workflows.tools import TOOLS
from toolcrib_workflows import Workflow


@pytest.fixture(autouse=True)
def _isolated(crib, monkeypatch, tmp_path):
    """The tools are installed as the plugin `desk`, for child processes too."""
    crib.enable("workflows")
    points = {"toolcrib.tools.stateless": {tool.name: tool.name for tool in TOOLS}}
    source = "from tests.plugins.workflows.tools import *"
    crib.add_plugin("desk", source=source, entry_points=points)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [crib.site, REPOSITORY])))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def box_of(crib):
    """A toolbox with the desk's tools, and the steps as the workflow `flow`."""

    def make(*steps, inputs=(), result=None, tools=(), **options):
        workflow = Workflow("flow", steps, inputs=inputs, result=result)
        return crib.toolbox([workflow, "desk:*", *tools], **options)

    return make

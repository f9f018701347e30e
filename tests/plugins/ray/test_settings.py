"""What is refused before Ray is imported."""

import subprocess
import sys

import pytest

from toolcrib import Toolbox


def add(a: int, b: int) -> int:
    return a + b


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"address": "local"}, "must exist already"),
        ({"address": ""}, "'host:port'"),
        ({"address": "head"}, "'host:port'"),
        ({"address": "head:port"}, "'host:port'"),
        ({"address": "http://head:8265"}, "'ray://host:port'"),
        ({"num_cpus": -1}, "num_cpus must be"),
        ({"num_cpus": 0.00001}, "num_cpus must be"),
        ({"num_cpus": "many"}, "num_cpus"),
        ({"num_gpus": 1.5}, "num_gpus must be a whole number"),
        ({"num_gpus": float("nan")}, "num_gpus must be"),
        ({"resources": {"disk": float("inf")}}, "disk must be"),
        ({"resources": {"GPU": 1}}, "Set num_gpus instead"),
        ({"resources": ["disk"]}, "resources"),
        ({"node_wait": -1}, "node_wait must be"),
        ({"num_cpu": 1}, "num_cpus"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(settings, words):
    with pytest.raises(ValueError, match=words):
        Toolbox([add], settings={"add": {"runner": "ray", **settings}})


def test_a_toolbox_that_makes_no_call_never_imports_ray():
    program = """
import sys
from toolcrib import Toolbox

for address in ("auto", "head:6379", "[::1]:6379", "ray://head:10001"):
    settings = {"runner": "ray", "address": address, "num_gpus": "0.5", "resources": {"disk": 2}}
    with Toolbox(["basics:word_count"], settings={"*": settings}) as box:
        assert box.schemas("openai")
        assert box.call("word_count", {}).error.kind == "invalid_arguments"
assert "toolcrib_ray.runner" in sys.modules and "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)

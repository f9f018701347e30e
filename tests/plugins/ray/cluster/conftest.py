import pytest

from toolcrib import Toolbox


@pytest.fixture(scope="session")
def cluster():
    from tests.plugins.ray.nodes import started

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_API_KEY", "the node's own")
        patch.setenv("NODE_MODELS", "/models")
        patch.setenv("UV_NO_INDEX", "1")
        patch.setenv("UV_OFFLINE", "1")
        with started({}, {"num_gpus": 2}) as running:
            yield running


@pytest.fixture
def on_ray(cluster):
    """Makes toolboxes. Keyword arguments are settings for every tool."""
    made = []

    def make(*tools, options=None, **settings):
        everything = {"*": {"runner": "ray", "address": cluster.address, **settings}}
        made.append(Toolbox(list(tools), settings=everything, **options or {}))
        return made[-1]

    yield make
    for box in made:
        box.close()

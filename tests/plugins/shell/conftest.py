from contextlib import ExitStack

import pytest

from toolcrib import Toolbox


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path.resolve() / "root").mkdir()
    return folder


@pytest.fixture
def open_box(root):
    with ExitStack() as boxes:

        def open_box(*tools, **options):
            return boxes.enter_context(Toolbox(tools or ["shell:*"], root=root, **options))

        yield open_box


@pytest.fixture
def box(open_box):
    return open_box()

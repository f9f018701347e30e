import pytest


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return (tmp_path / "root").resolve()


@pytest.fixture
def make(root):
    """Create files under the root, from names and their text or bytes."""

    def make(files):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return make


@pytest.fixture
def box_with(crib, root):
    """Make a toolbox of the file tools, with these settings."""
    crib.enable("files")
    return lambda **settings: crib.toolbox(["files:*"], root=root, settings={"files": settings})


@pytest.fixture
def box(box_with):
    return box_with()


@pytest.fixture
def refusal(box):
    """The error of a call that must fail."""

    def refusal(tool, **arguments):
        result = box.call(tool, arguments)
        assert not result.ok, result.text
        return result.error

    return refusal

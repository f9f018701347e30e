import tracemalloc

import pytest

pytestmark = pytest.mark.slow

PRINT = "import sys\nfor _ in range(1024): print('x' * (2**20 - 1))"
HEAD = "head -c 1073741824 /dev/zero"


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("execute_command", HEAD),
        ("execute_command", f"{HEAD} >&2"),
        ("shell_session", HEAD),
        ("run_bash_safe", "cat sparse"),
        ("run_python", PRINT),
        ("python_session", PRINT),
    ],
)
def test_a_gigabyte_of_output(box, root, tool, text):
    with open(root / "sparse", "wb") as sparse:
        sparse.truncate(2**30)
    box[tool]("pwd")  # Imports are not what is measured.

    tracemalloc.start()
    try:
        result = box[tool](text, timeout=250)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert result["success"]
    assert "1,073,721,824 bytes left out" in result["stdout"] + result["stderr"]
    assert peak < 10_000_000

"""Public data sets, which are read in place from beside the checkout."""

from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]
DATA = REPOSITORY.parent / "shared" / "data"
ABSENT = "the outside data is absent"


def data_folder(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"{ABSENT}: ../shared/data/{name}")
    return DATA / name

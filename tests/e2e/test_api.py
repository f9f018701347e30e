from tests.e2e.surface import SNAPSHOT, lines


def test_the_public_surface_is_the_recorded_one():
    recorded, present = set(SNAPSHOT.read_text(encoding="utf-8").splitlines()), set(lines())
    assert not recorded - present, "Programs rely on these. A change must keep them working."
    assert not present - recorded, "To promise these for good, run: python -m tests.e2e.surface"

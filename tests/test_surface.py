"""A program written against a release keeps working."""

from surface import TESTS, surface


def test_the_surface_only_grows():
    released = set((TESTS / "fixtures" / "surface.txt").read_text().splitlines())
    now = surface()
    # To require less is no break, but to require more of an old call is.
    assert sorted(line for line in released - now if " requires " not in line) == []
    demands = (line.partition(" requires ") for line in now - released)
    assert [call + name for call, _, name in demands if name and call in released] == []

"""No text makes a parser crash or hang. `python -m tests.fuzz` tries many more."""

import pytest

from tests.fuzz.targets import targets

HANG_S = 20


@pytest.mark.parametrize("name", targets())
def test_the_samples_are_sound(name, tmp_path):
    """Otherwise the damaged ones would all be refused for the same reason."""
    for text in targets()[name].samples:
        targets()[name].read(text, tmp_path)

"""No text makes a parser crash or hang. `python -m tests.fuzz` tries many more."""

from random import Random

import pytest

from tests.fuzz.mutation import mutated, stretched
from tests.fuzz.targets import targets
from tests.fuzz.trial import fault_of

HANG_S = 20


@pytest.mark.parametrize("name", targets())
def test_the_samples_are_sound(name, tmp_path):
    """Otherwise the damaged ones would all be refused for the same reason."""
    for text in targets()[name].samples:
        targets()[name].read(text, tmp_path)


@pytest.mark.parametrize("name", targets())
def test_damaged_text_is_read_or_refused(name, tmp_path):
    target, random = targets()[name], Random(name)
    rounds = 6 if ":" in name else 25  # Each command of a batch system is a target.
    texts = [mutated(random.choice(target.samples), random) for _ in range(rounds)]
    for text in [*texts, stretched(random.choice(target.samples), random, 50_000)]:
        assert fault_of(target, text, tmp_path, HANG_S) is None, text[:2000]

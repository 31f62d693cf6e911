"""A few of the random models. benchmarks/random_models.py runs hundreds."""

import pytest
from random_models import generate, verify


def test_a_seed_always_gives_the_same_model():
    assert generate(7) == generate(7) != generate(8)


@pytest.mark.parametrize("seed", [0, 2, 3, 4, 5, 6, 7, 9, 11, 12])
def test_the_identities_hold(seed):
    assert verify(generate(seed)) is None

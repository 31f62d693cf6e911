"""Random models, derived: no line fails its check or goes unchecked, and no sentence is broken."""

import pytest
from differential.pages import faults_in, source_of

import bayessym as bs


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_a_random_model_has_a_sound_page(seed):
    assert faults_in(bs.loads(source_of(seed), digits=4).derivation()) == []

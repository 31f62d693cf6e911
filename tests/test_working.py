"""The worked solutions of models that are in no gallery: each is complete, and passes the check at fresh points."""

import pytest
from page_models import AWKWARD, MODELS, SLOW, chains_of, shared

from bayessym.tree import steps


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in MODELS])
def test_no_route_is_set_aside(name):
    worked = shared(name).worked
    assert worked.set_aside == []
    if name in AWKWARD:
        assert [step for step in worked.tree.steps if isinstance(step, steps.NoWorking | steps.TooLong)] == []


@pytest.mark.parametrize("name", [name for name in MODELS if name not in SLOW])
def test_every_line_holds_at_other_points(name):
    derivation = shared(name)
    assert derivation.verify() >= sum(len(chain.lines) for chain in chains_of(derivation)) > 0

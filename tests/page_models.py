"""The models of page_models.toml, and their derivations."""

import tomllib
from functools import cache
from pathlib import Path

import bayessym as bs
from bayessym.tree.displays import Chain
from bayessym.tree.forms import forms_in

_GROUPS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
VARIED, AWKWARD = _GROUPS["varied"], _GROUPS["awkward"]
MODELS = VARIED | AWKWARD
SLOW = {"two_hyperparameters"}  # it takes many seconds, so it is worked once and to few digits


def derived(name, **options):
    return bs.loads(MODELS[name], digits=4 if name in SLOW else 8).derivation(**options)


@cache
def shared(name):
    """A derivation that several tests read, and that none may change."""
    return derived(name)


def found_in(thing, kind):
    """The distinct displays or forms of one kind."""
    return list({id(one): one for one in forms_in(thing) if isinstance(one, kind)}.values())


def chains_of(derivation):
    return found_in(derivation.worked.tree.steps, Chain)

"""What every step is made of, and the tree that holds the steps of a page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import dataclass_transform

from sympy import Expr

from bayessym.algebra.symbols import Unknown
from bayessym.distributions.base import Distribution
from bayessym.tree.displays import Chain, Claim
from bayessym.tree.forms import Form, Seen

Forms = tuple[Form, ...]
Piece = str | Form | Distribution | list[Expr] | dict[Expr, Expr]  # of the author's text
Looks = Mapping[Expr, Form]  # expressions that are printed as some notation
Checked = Sequence[Claim]  # what a sentence says in words, in a form that is checked and not printed


@dataclass_transform(eq_default=False, frozen_default=True)
class Step:
    """Every subclass is a frozen record of its annotated fields."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Heading(Step):
    """Opens a section."""


class Displayed(Step):
    """A sentence that leads to one chain."""

    chain: Chain


@dataclass(frozen=True)
class Asked:
    """A question as it was typed, and in notation."""

    label: str | None
    text: str
    forms: Sequence[Form]
    varied: Sequence[tuple[Form, Forms]] = ()  # each name that it is asked for, with its values


@dataclass(frozen=True)
class Payoff:
    """A gain or a loss in terms of the option that is chosen, and for each option."""

    general: Expr
    each: Mapping[Expr, Expr]
    is_listed: bool  # each option has a formula of its own, so that the general one says nothing
    has_parts = False


@dataclass(frozen=True)
class Aim:
    """A `choose` line in notation, or else as it was typed. `sense` is 1 to minimise and -1 to maximise."""

    symbols: Forms
    sense: int
    objective: Form | None
    conditions: Forms
    text: str
    payoff: Payoff | None = None


@dataclass(frozen=True)
class Text:
    """The author's own words, with forms among them. `kind` is problem, part, solution or note."""

    kind: str
    pieces: Sequence[Piece]
    marks: Form | None = None


@dataclass(frozen=True)
class Solution:
    """The whole tree. An exercise has no `steps`."""

    seen: Sequence[Seen]
    asked: Sequence[Asked]
    steps: Sequence[Step] | None
    aims: Sequence[Aim] = ()
    texts: Sequence[tuple[int, Text]] = ()  # each after so many questions
    looks: Mapping[Step, Looks] = field(default_factory=dict)  # those in force from each step on
    same_as: Mapping[Seen, Seen] = field(default_factory=dict)  # the observations, as other views have them
    approximated: Mapping[Unknown, tuple[Seen, ...]] = field(default_factory=dict)  # normal stand-ins, with their data

"""From a seed to a model, its questions, and a second way to ask them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from random import Random

import numpy as np

from . import networks, parametric
from .model import Model
from .questions import KINDS, Question

GENERATORS = {
    networks.network: 60,
    parametric.one_parameter: 14,
    parametric.two_parameters: 6,
    parametric.symbolic_draws: 3,
    parametric.extreme_units: 8,
    parametric.heavy_tailed: 9,
}
QUESTIONS = 4
DIGITS = 10
DIGITS_ON_A_LINE = 20


class Repeat(Enum):
    """Each question is first asked alone. Asked again in one of these ways, it must get the same answer."""

    TOGETHER = "shuffled, in one pass"
    IN_TURN = "shuffled, one by one"
    MORE_DIGITS = "with twice the digits"
    OTHER_ENGINE = "with the mpmath engine"


@dataclass(frozen=True)
class Case:
    seed: int
    model: Model
    questions: list[tuple[str, Question]]  # each with the name of its kind
    digits: int
    repeat: Repeat
    order: list[int]  # of the questions, when they are asked again


def generate(seed: int) -> Case:
    pick = Random(seed)
    with np.errstate(all="ignore"):
        (generator,) = pick.choices(list(GENERATORS), list(GENERATORS.values()))
        model = generator(pick)
        questions: dict[str, tuple[str, Question]] = {}
        while len(questions) < QUESTIONS:
            (kind,) = pick.choices(KINDS, [kind.weight for kind in KINDS])
            if question := kind.ask(model):
                questions[question.text] = kind.name, question
    shuffles = [Repeat.TOGETHER, Repeat.IN_TURN]
    repeat = pick.choice([*Repeat, Repeat.MORE_DIGITS] if model.on_a_line else shuffles)
    digits = DIGITS_ON_A_LINE if model.on_a_line else DIGITS
    return Case(seed, model, list(questions.values()), digits, repeat, pick.sample(range(QUESTIONS), QUESTIONS))

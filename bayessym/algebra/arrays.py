"""Names for the kinds of NumPy array that tapes and the numerical code pass round."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
from flint import arb
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Complexes = NDArray[np.complex128]
Truths = NDArray[np.bool_]
Counts = NDArray[np.int64]
Indices = NDArray[np.intp]
Balls = NDArray[np.object_]  # of `arb`

BallOrBalls = TypeVar("BallOrBalls", arb, Balls)  # for a function that maps a ball to a ball, and an array to an array

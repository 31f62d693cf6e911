"""Comparing one variable's draws with its true values. Each comparison ends in a p-value.

A plain z-test raises false alarms in three ways, and each has its guard here. A heavy tail misleads the draws' own
spread, so the larger of that and the true spread is used. A rare event's count is not normal, so its binomial tail is
used. An effective sample size is itself an estimate, so the deviation is read as Student's t.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from scipy import special

from bayessym.reference.sampling.batch import Array

Indicator = Callable[[Array], NDArray[np.bool_]]  # which of some draws lie in an event

ENOUGH = 100  # effective draws, below which agreement shows nothing
DRAWS_PER_FREEDOM = 5  # an autocorrelation time is as uncertain as a variance from this fraction of the effective draws
BLOCKS = 4000  # a long chain is averaged down to at least this many blocks
STICKY = 50  # how many steps an event that was never seen is allowed to last, once it comes
DEPENDENT = 0.75  # the share of effective draws below which a chain is taken to have stays
MISSED_STAYS = 2.0  # the most by which an error is widened for those that it may have missed
ROUNDING = 1e-6  # the relative error of true values, and of draws as samplers print them
TABLED = 30  # a variable with at most this many values is compared value by value
CORRELATION, DIRECTION = "correlation", "sd along a principal direction"  # the statistics of dependence


@dataclass(frozen=True)
class Share:
    """The true probability of an event, or the reason why there is none. `holds` says which draws are in it."""

    name: str
    holds: Indicator
    probability: float | str
    own_draws: float = math.inf  # how many independent draws the probability comes from, if it was not solved


@dataclass
class Truth:
    """What is known of one variable. A moment is a number, the reason why there is none, or None if unknown."""

    mean: float | str | None = None
    sd: float | str | None = None
    kurtosis: float | str | None = None  # an upper bound will do
    shares: list[Share] = field(default_factory=list)
    possible: Indicator | None = None  # which draws lie in the support
    discrete: bool = False
    own_draws: float = math.inf  # how many independent draws the moments come from, if they were not solved


@dataclass(frozen=True)
class Comparison:
    """One statistic of one variable. `chance` is a two-sided p-value, or None if it was passed over for `reason`."""

    variable: str
    statistic: str
    true: float | None = None
    estimate: float | None = None
    error: float | None = None
    effective: float | None = None
    chance: float | None = None
    reason: str = ""
    drawn: bool = False  # the true value is from the posterior's own draws, and `error` includes theirs

    @property
    def is_marginal(self) -> bool:
        return self.statistic not in (CORRELATION, DIRECTION)


class Sample:
    """The chains of one variable."""

    def __init__(self, name: str, chains: Sequence[Array]) -> None:
        self.name, self.chains, self.values = name, chains, np.concatenate(chains)

    @property
    def is_labelled(self) -> bool:
        return bool(self.values.dtype.kind == "U")

    def effective(self, series: Array) -> float:
        """Return the effective sample size of a function of the draws. Unequal chains are joined, and cut evenly."""
        count = len(self.chains)
        return _effective(series[: len(series) // count * count].reshape(count, -1))


def _effective(chains: Array) -> float:
    """The effective sample size of the mean, from split chains (Vehtari et al. 2021), as ArviZ computes it."""
    if chains.shape[1] < 4 or chains.min() == chains.max():
        return 1.0
    chains = chains / np.abs(chains).max()
    # The averages of short blocks have the same mean and the same error as the draws, and are far fewer to transform.
    width = max(chains.shape[1] // BLOCKS, 1)
    blocks = chains[:, : chains.shape[1] // width * width].reshape(len(chains), -1, width).mean(axis=2)
    size = float(array_stats.ess((blocks - blocks.mean()) / blocks.std(), method="mean") * chains.var() / blocks.var())
    return min(max(size, 1.0), chains.size) if math.isfinite(size) else 1.0


def compare(sample: Sample, truth: Truth) -> list[Comparison]:
    with np.errstate(all="ignore"):
        return [*_support(sample, truth), *_moments(sample, truth), *_shares(sample, truth.shares)]


def _support(sample: Sample, truth: Truth) -> Iterator[Comparison]:
    if truth.possible and (outside := ~truth.possible(sample.values)).any():
        reason = f"{outside.sum():,} of the draws cannot occur, such as {sample.values[outside][0]}"
        yield Comparison(sample.name, "impossible values", 0.0, outside.mean(), chance=0.0, reason=reason)


def student(z: float, effective: float) -> float:
    """The two-sided p-value of z under Student's t, with degrees of freedom in proportion to the effective draws."""
    return float(2 * special.stdtr(effective / DRAWS_PER_FREEDOM, -abs(z)))


def doubt(series: Array) -> float:
    """Return a factor by which to inflate the variance of a chain's average: 1 + STICKY / (1 + excursions)².

    A chain that has seldom changed its value has too few excursions for its autocorrelation time to be estimated.
    """
    visits = np.count_nonzero(series[1:] != series[:-1]) / 2
    return float(1 + STICKY / (1 + visits) ** 2)


def standard_error(series: Array, spread: float, effective: float, own_draws: float = math.inf) -> float:
    """Return the Monte Carlo error of a series' average, given the true sd of one term.

    A dependent chain on a few values that spreads less than it should has missed its longest stays at the rare ones,
    and so overrates its own effective size.
    """
    seen = float(series.std())
    error = max(spread, seen) * math.sqrt(1 / effective + 1 / own_draws)
    if 0 < seen < spread and effective < DEPENDENT * len(series) and len(np.unique(series)) <= TABLED:
        return error * min(spread / seen, MISSED_STAYS)
    return error


def kurtosis(values: Array) -> float:
    with np.errstate(all="ignore"):
        centred = values - values.mean()
        centred = centred / np.abs(centred).max()
        return float(np.nan_to_num(np.mean(np.square(np.square(centred / centred.std()))), nan=1.0))


def _average(series: Array, true: float, spread: float, effective: float, own_draws: float) -> tuple[float, float]:
    """Return the Monte Carlo error of a series' average, and the chance of its distance from the true one."""
    error = standard_error(series, spread, effective, own_draws)
    gap = abs(series.mean() - true)
    if not math.isfinite(error):  # the draws' powers overflow
        return error, 0.0
    if error == 0:  # the draws are all alike, and nothing says how they ought to spread
        return error, 1.0
    return error, student(gap / error / math.sqrt(doubt(series)), effective)


def _moments(sample: Sample, truth: Truth) -> Iterator[Comparison]:
    name, values, mean, sd = sample.name, sample.values, truth.mean, truth.sd
    if mean is None and sd is None:
        return
    if sd == 0 or (truth.discrete and values.min() == values.max()):  # the shares settle these
        return
    if isinstance(mean, str) or isinstance(sd, str):
        yield from _without_variance(sample, mean, sd)
        return
    effective = sample.effective(values)
    centred = values - values.mean()
    seen, own = kurtosis(values), truth.own_draws
    if mean is not None:
        # With no true sd, allow for a tail that the draws have missed: the heavier the one they show, the more.
        error, chance = _average(values, mean, sd or centred.std() * max(1, seen / 3) ** 0.25, effective, own)
        yield Comparison(name, "mean", mean, values.mean(), error, effective, chance, drawn=own < math.inf)
    if sd is None:
        return
    if isinstance(truth.kurtosis, str):
        yield Comparison(name, "sd", sd, values.std(), reason=truth.kurtosis)
        return
    squares = np.square((centred if mean is None else values - mean) / sd)
    fourth = max(seen, 3) ** 2 if truth.kurtosis is None else truth.kurtosis
    effective = min(sample.effective(squares), 2 * effective) if np.ptp(squares) > 1e-4 else effective
    error, chance = _average(squares, 1.0, math.sqrt(max(fourth - 1, 1e-2)), effective, own)
    yield Comparison(
        name, "sd", sd, sd * math.sqrt(squares.mean()), sd * error / 2, effective, chance, drawn=own < math.inf
    )


def _without_variance(sample: Sample, mean: float | str | None, sd: float | str | None) -> Iterator[Comparison]:
    if isinstance(mean, str):
        yield Comparison(sample.name, "mean", reason=mean)
    elif mean is not None:
        reason = f"its estimate has no Monte Carlo error, since {sd}"
        yield Comparison(sample.name, "mean", mean, sample.values.mean(), reason=reason)
    if sd is not None:
        yield Comparison(sample.name, "sd", reason=sd if isinstance(sd, str) else str(mean))


def _shares(sample: Sample, shares: Sequence[Share]) -> Iterator[Comparison]:
    known = [(share, share.probability) for share in shares if not isinstance(share.probability, str)]
    series = [share.holds(sample.values) for share, _ in known]
    sizes = [sample.effective(one.astype(float)) if one.any() and not one.all() else len(one) for one in series]
    # A rare event's own autocorrelation is poorly measured, so none counts for more draws than the best-seen one.
    overall = max(zip(series, sizes, strict=True), key=lambda pair: pair[0].var())[1] if series else 0.0
    for (share, p), inside, size in zip(known, series, sizes, strict=True):
        effective, estimate = min(size, overall), float(inside.mean())
        both = 1 / (1 / effective + 1 / share.own_draws)
        chance = min(_binomial(estimate, p, both / doubt(inside), effective), _markov(estimate, p))
        error = math.sqrt(p * max(1 - p, 0) / both)
        yield Comparison(
            sample.name, share.name, p, estimate, error, effective, chance, drawn=share.own_draws < math.inf
        )
    for share in shares:
        if isinstance(share.probability, str):
            yield Comparison(sample.name, share.name, reason=share.probability)


def _binomial(estimate: float, p: float, trials: float, effective: float) -> float:
    """A p-value from the binomial tail, P(X ≥ k) = I_p(k, n - k + 1), read as a z and passed to `student`."""
    if estimate < p:
        estimate, p = 1 - estimate, 1 - p + ROUNDING
    count = estimate * trials
    tail = special.betainc(count, trials - count + 1, min(p, 1.0)) if count > 0 else 1.0
    return student(max(special.ndtri(min(tail, 0.5)), -40.0), effective)


def _markov(estimate: float, p: float) -> float:
    """A p-value by Markov's inequality, P(share ≥ k p) ≤ 1/k, which holds whatever the autocorrelation."""
    return min(p / estimate if estimate > p else 1.0, (1 - p + ROUNDING) / (1 - estimate) if estimate < p else 1.0)


def disagreement(sample: Sample, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Chains that each mix well, yet have few effective draws together, are not drawing from one distribution."""
    if len(sample.chains) < 2 or all((one.effective or ENOUGH) >= ENOUGH for one in comparisons):
        return []
    ranks = np.unique(sample.values, return_inverse=True)[1].astype(float)
    alone = np.split(ranks, np.cumsum([len(chain) for chain in sample.chains])[:-1])
    if sample.effective(ranks) >= ENOUGH / 2 or min(_effective(one[None, :]) for one in alone) < ENOUGH:
        return []
    return [Comparison(sample.name, "chains agree", chance=0.0, reason="each chain mixes well, but they differ")]

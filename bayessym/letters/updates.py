"""The conjugate updates, in matrices (Bishop, "Pattern Recognition and Machine Learning", 2.2.1, 2.3.3-7 and 3.3-5).

The observations may bear on one normal vector w, through means that are linear in it, and on one random scale: a gamma
variable τ or a Wishart matrix Λ, of which every precision that takes part is a multiple. Given the scale, the joint
density is a constant times exp(-Q/2), and completing the square gives Q = (w - m)'P(w - m) + R. The square is the
posterior of w, and R updates the scale.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import overload

from sympy import (
    Add,
    Expr,
    Identity,
    MatAdd,
    MatrixExpr,
    MatrixSymbol,
    Mul,
    S,
    Symbol,
    ZeroMatrix,
    exp,
    gamma,
    pi,
    powsimp,
    sqrt,
)
from sympy.core.relational import Relational

from bayessym.errors import OutOfReach, Refusal
from bayessym.letters import named_laws as laws
from bayessym.letters.definiteness import power_of
from bayessym.letters.matrix_algebra import (
    as_matrix,
    determinant,
    entry,
    factors,
    inverse,
    is_matrix,
    is_zero,
    minus,
    plus,
    replaced,
    times,
    trace,
    transposed,
    with_common_factor,
)
from bayessym.letters.matrix_model import SCALAR, Affine, MatrixModel, Random, Sample
from bayessym.letters.named_laws import Named

IN_NUMBERS = "; give the model's vectors and matrices as numbers"


@dataclass(frozen=True)
class Step:
    """One sentence of the working, by its key, and what it shows. `equal` are the lines of a chain, and are checked."""

    key: str
    about: Expr | None = None
    equal: Sequence[Expr] = ()
    defined: Sequence[Expr] = ()
    law: Named | None = None
    scale: Expr | None = None
    parts: Sequence[Expr] = ()  # of a product


@dataclass(frozen=True)
class Square:
    """count × (target - design w)' precision (target - design w) + tr(precision × scatter)."""

    count: Expr
    target: MatrixExpr
    design: MatrixExpr | None
    precision: MatrixExpr
    scatter: MatrixExpr | None = None


def unit_of(scale: Random) -> Expr:
    """The precision that a random scale stands for."""
    if isinstance(scale.law, laws.InverseWishart):
        return inverse(scale.column)
    return 1 / scale.symbol if isinstance(scale.law, laws.InverseGamma) else scale.symbol


def kernel_of(scale: Random, shape: Expr, rate: Expr) -> Expr:
    """The kernel of a scale's family, with a shape and a rate, or degrees of freedom and a scatter matrix."""
    x, unit = scale.symbol, unit_of(scale)
    if not is_matrix(x):
        return x ** ((shape if unit == x else -shape) - 1) * exp(-rate * unit)
    power = ((shape if unit == x else -shape) - x.rows - 1) / 2
    return determinant(x) ** power * exp(-trace(times(rate, unit)) / 2)


def per_unit(precision: MatrixExpr, scale: Random) -> Expr | None:
    """Return the matrix that a random number multiplies, or the number that multiplies a random matrix."""
    if is_matrix(scale.symbol):
        number, matrices = factors(precision)
        return number if matrices == [unit_of(scale)] and not number.has(scale.symbol) else None
    is_multiple = power_of(scale.symbol, precision) == unit_of(scale).as_coeff_exponent(scale.symbol)[1]
    return replaced(precision, {scale.symbol: S.One}) if is_multiple else None


@dataclass(eq=False)
class Update:
    """The posterior after some samples, with some variables held at values or at their own letters."""

    model: MatrixModel
    samples: Sequence[Sample]
    held: Mapping[Random, Expr]
    definitions: dict[Expr, Expr]  # of the letters that the working brings in; shared by all the updates of a model
    steps: list[Step] = field(default_factory=list)
    conditions: list[Relational] = field(default_factory=list)
    laws: dict[Random, Named] = field(default_factory=dict)  # that of the normal vector is given the scale
    factors: list[Expr] = field(default_factory=list)  # of the evidence

    def __post_init__(self) -> None:
        held = [
            Sample(x, S.One, times(at, Identity(1)) if x.rank == SCALAR else as_matrix(at))
            for x, at in self.held.items()
            if x.mean or x.parent
        ]
        self.observed = [*self.samples, *held]
        self._update_shares()
        for x, at in self.held.items():
            if x.law and not x.mean and not x.parent:
                self.factors.append(x.law.density(at, self.model.symmetric))
        if normal := [sample for sample in self.observed if sample.of.precision is not None]:
            self._update_normal(normal)

    # The variables, with the held values put in.

    @cached_property
    def _values(self) -> dict[Expr, Expr]:
        return {x.symbol: at for x, at in self.held.items()}

    def put(self, expr: MatrixExpr) -> MatrixExpr:
        return as_matrix(replaced(expr, self._values))

    def reduced(self, value: Affine) -> tuple[MatrixExpr, dict[Random, MatrixExpr]]:
        """Return the constant and the loads of the variables that are not held."""
        known = (times(load, x.column) for x, load in value.loads.items() if x in self.held)
        loads = {x: self.put(load) for x, load in value.loads.items() if x not in self.held and not is_zero(load)}
        return self.put(plus(*known, value.column)), loads

    def scales_in(self, *exprs: Expr) -> list[Random]:
        return [
            x for symbol, x in self.model.variables.items() if x not in self.held and any(e.has(symbol) for e in exprs)
        ]

    def law(self, x: Random) -> Named:
        assert x.law is not None
        return self.laws.get(x, x.law)

    def _t(self, matrix: MatrixExpr) -> MatrixExpr:
        return transposed(matrix, self.model.symmetric)

    def _square(self, deviation: MatrixExpr, precision: MatrixExpr) -> Expr:
        return laws.square(deviation, precision, self.model.symmetric)

    @overload
    def named(self, value: MatrixExpr, *wishes: str, symmetric: bool = False) -> MatrixExpr: ...
    @overload
    def named(self, value: Expr, *wishes: str) -> Expr: ...
    def named(self, value: Expr, *wishes: str, symmetric: bool = False) -> Expr:
        """Give a value a letter, which is the same each time."""
        known = next((letter for letter, meaning in self.definitions.items() if meaning == value), None)
        if known is None:
            name = self.model.fresh(*wishes)
            known = MatrixSymbol(name, *value.shape) if is_matrix(value) else Symbol(name, real=True)
            self.definitions[known] = value
        if symmetric and isinstance(known, MatrixSymbol):
            self.model.symmetric.add(known)
        return known

    # Dirichlet vectors.

    def _update_shares(self) -> None:
        counted = [sample for sample in self.observed if sample.of.parent]
        for sample in counted:
            self.factors += [sample.of.law.orders(sample.mean)] if isinstance(sample.of.law, laws.Multinomial) else []
        for shares in dict.fromkeys(sample.of.parent for sample in counted if sample.of.parent):
            counts = plus(*(sample.mean for sample in counted if sample.of.parent is shares))
            if shares in self.held:
                raise OutOfReach(f"{shares.name} cannot be held fixed in letters{IN_NUMBERS}")
            assert isinstance(shares.law, laws.Dirichlet)
            before, after = shares.law.alphas, plus(shares.law.alphas, counts)

            def kernel(*exponents: MatrixExpr, p: MatrixExpr = shares.column, less: int = 1) -> Expr:
                return laws.each(lambda i: entry(p, i) ** (Add(*(entry(e, i) for e in exponents)) - less), p.rows)

            self.laws[shares] = laws.Dirichlet(after)
            self.factors.append(laws.beta_function(after) / laws.beta_function(before))
            lines = [Mul(kernel(before), kernel(counts, less=0), evaluate=False), kernel(after)]
            self.steps.append(Step("shares", shares.symbol, lines, law=self.laws[shares]))

    # Normal vectors.

    def _squares(self, samples: Sequence[Sample]) -> Iterator[tuple[Square, Random | None]]:
        for sample in samples:
            assert sample.of.mean is not None and sample.of.precision is not None
            constant, loads = self.reduced(sample.of.mean)
            if len(loads) > 1:
                raise OutOfReach(f"in letters, the observations can bear on just one unknown vector{IN_NUMBERS}")
            w, design = next(iter(loads.items()), (None, None))
            yield (
                Square(
                    sample.size, minus(sample.mean, constant), design, self.put(sample.of.precision), sample.scatter
                ),
                w,
            )

    def _update_normal(self, samples: Sequence[Sample]) -> None:
        found = list(self._squares(samples))
        apart = [pair for pair in found if pair[1] is None and not self.scales_in(pair[0].precision)]
        if 0 < len(apart) < len(found):  # these hold no unknown, as the prior of a vector that is held fixed
            found = [pair for pair in found if pair not in apart]
            for square, _ in apart:
                constant = determinant(square.precision) / (2 * pi) ** square.target.rows
                self.factors.append(constant ** (square.count / 2) * exp(-self._sum_of([square], None) / 2))
        squares, unknown = [square for square, _ in found], {w for _, w in found if w}
        w = unknown.pop() if unknown else None
        prior: list[Square] = []
        if w is not None:
            if unknown or w.mean is None or self.reduced(w.mean)[1]:
                raise OutOfReach(f"in letters, the observations can bear on just one unknown vector{IN_NUMBERS}")
            if w.precision is not None:
                prior = [Square(S.One, self.reduced(w.mean)[0], Identity(w.column.rows), self.put(w.precision))]
        scales = self.scales_in(*(square.precision for square in (*prior, *squares)))
        scale, others = next(iter(scales), None), scales[1:]
        shares = [one.precision if scale is None else per_unit(one.precision, scale) for one in (*prior, *squares)]
        units = [unit for unit in shares if unit is not None]
        if others or len(units) < len(shares):
            raise OutOfReach(
                "this posterior has no closed form unless every precision is a multiple of the same unknown; "
                f"ask for one variable given the others, as in posterior(mu | tau){IN_NUMBERS.replace(';', ', or')}"
            )
        if scale is not None and is_matrix(scale.symbol):
            self._with_matrix(w, scale, [*prior, *squares], units, bool(prior))
        else:
            own = [
                replace(square, precision=as_matrix(unit))
                for square, unit in zip((*prior, *squares), units, strict=True)
            ]
            self._with_number(w, scale, own, bool(prior))

    def _sum_of(self, squares: Sequence[Square], w: Random | None) -> Expr:
        """Q, as it stands in the exponent."""
        terms = []
        for square in squares:
            fitted = (
                ZeroMatrix(*square.target.shape)
                if w is None or square.design is None
                else times(square.design, w.column)
            )
            is_prior = isinstance(square.design, Identity) and square is squares[0] and square.scatter is None
            deviation = minus(fitted, square.target) if is_prior else minus(square.target, fitted)
            terms.append(square.count * self._square(deviation, square.precision))
            terms += [] if square.scatter is None else [trace(times(square.precision, square.scatter))]
        return Add(*(term for term in terms if term != 0), evaluate=False)

    def _with_number(self, w: Random | None, scale: Random | None, squares: Sequence[Square], has_prior: bool) -> None:
        """Every precision is τ times that of its square, where τ is 1 if there is no random scale."""
        unit, constant = S.One if scale is None else unit_of(scale), Add(*Add.make_args(self._sum_of(squares, None)))
        count: Expr = Add(*(square.count * square.target.rows for square in squares))
        constants = [determinant(square.precision) ** (square.count / 2) for square in squares]
        self.factors += [(2 * pi) ** (-count / 2) * Mul(*constants)]
        if w is None:
            rest = self.named(constant, "R")
            self.steps.append(Step("no_vector", defined=[rest], scale=unit))
        else:
            pulls = [
                (times(s.count, self._t(s.design), s.precision), s.design, s.target)
                for s in squares
                if s.design is not None
            ]
            x, whole = w.column, plus(*(times(pull, design) for pull, design, _ in pulls))
            precision = self.named(whole, "P_N", "P", symmetric=True)
            pulled = plus(*(times(pull, target) for pull, _, target in pulls))
            is_short = not isinstance(whole, MatAdd)  # then a matrix cancels, and the mean is a weighted average
            solved = (
                times(inverse(whole), with_common_factor(pulled)) if is_short else times(inverse(precision), pulled)
            )
            mean = self.named(solved, "m_N", "m")
            rest = self.named(constant - self._square(mean, precision), "R")
            lines = [
                self._sum_of(squares, w),
                Add(
                    self._square(x, whole),
                    -2 * trace(times(self._t(x), pulled)),
                    *Add.make_args(constant),
                    evaluate=False,
                ),
                Add(self._square(minus(x, mean), precision), rest, evaluate=False),
            ]
            self.laws[w] = laws.MvNormal(mean, inverse(times(unit, precision)))
            self.steps.append(Step("square", w.symbol, lines, [precision, mean, rest], self.laws[w], unit))
            self.factors.append((2 * pi) ** (S.Half * x.rows) / sqrt(determinant(precision)))
            self.conditions += [] if has_prior else [determinant(whole) > 0]
            count -= x.rows
        if scale is None:
            self.factors.append(exp(-rest / 2))
            return
        assert isinstance(scale.law, laws.Gamma | laws.InverseGamma)
        a, b = scale.law.given.values()
        shape, rate = self.named(a + count / 2, "a_N", "a"), self.named(b + rest / 2, "b_N", "b")
        self.laws[scale] = type(scale.law)(shape, rate)
        self.factors.append(b**a / gamma(a) * gamma(shape) / rate**shape)
        self.steps.append(
            Step(
                "number",
                scale.symbol,
                defined=[shape, rate],
                law=self.laws[scale],
                scale=unit ** (count / 2) * exp(-unit * rest / 2),
                parts=[kernel_of(scale, a, b)],
            )
        )

    def _with_matrix(
        self, w: Random | None, scale: Random, squares: Sequence[Square], weights: Sequence[Expr], has_prior: bool
    ) -> None:
        """Every precision is a number times Λ, so Q = tr(Λ × a scatter matrix). Means are pooled one at a time."""
        assert isinstance(scale.law, laws.Wishart | laws.InverseWishart)
        if not all(square.design is None or isinstance(square.design, Identity) for square in squares):
            raise OutOfReach(
                f"beside a Wishart matrix, a mean in letters is known, or is the unknown vector itself{IN_NUMBERS}"
            )
        prior, unit, size = scale.law, as_matrix(unit_of(scale)), scale.column.rows
        centre: MatrixExpr = ZeroMatrix(size, 1)
        kappa, constant, terms = S.Zero, S.One, []
        for square, weight in zip(squares, weights, strict=True):
            own, share, deviation = square.count * weight, square.count * weight, square.target
            terms += [] if square.scatter is None else [times(weight, square.scatter)]
            if square.design is not None:
                share, deviation = kappa * own / (kappa + own), minus(square.target, centre)
                centre, kappa = (
                    times(1 / (kappa + own), plus(times(kappa, centre), times(own, square.target))),
                    kappa + own,
                )
            terms.append(times(share, deviation, self._t(deviation)))
            constant *= weight ** (square.count * size / 2) / (2 * pi) ** (square.count * size / 2)
        self.factors.append(constant)
        count: Expr = Add(*(square.count for square in squares))
        rest = self.named(plus(*terms), "R", symmetric=True)
        if w is None:
            lines = [self._sum_of(squares, None), trace(times(unit, rest))]
            self.steps.append(Step("trace", equal=lines, defined=[rest]))
        else:
            weight, mean = self.named(kappa, "kappa_N", "kappa"), self.named(centre, "m_N", "m")
            completed = weight * self._square(minus(w.column, mean), unit)
            lines = [self._sum_of(squares, w), Add(completed, trace(times(unit, rest)), evaluate=False)]
            self.laws[w] = laws.MvNormal(mean, inverse(times(weight, unit)))
            self.steps.append(Step("square", w.symbol, lines, [weight, mean, rest], self.laws[w], S.One))
            self.factors.append((2 * pi) ** (S.Half * size) / weight ** (S.Half * size))
            self.conditions += [] if has_prior else [kappa > 0]
            count -= 1
        is_wishart = isinstance(prior, laws.Wishart)
        before = inverse(prior.scale) if is_wishart else prior.scale
        df, after = (
            self.named(prior.df + count, "nu_N", "nu"),
            self.named(plus(before, rest), "Psi_N", "Psi", symmetric=True),
        )
        self.laws[scale] = type(prior)(df, inverse(after) if is_wishart else after)
        ratio = laws.each(lambda i: gamma((df + 1 - i) / 2) / gamma((prior.df + 1 - i) / 2), size)
        volumes = determinant(before) ** (prior.df / 2) / determinant(after) ** (df / 2)
        self.factors.append(2 ** (count * size / 2) * ratio * volumes)
        left = determinant(unit) ** (count / 2) * exp(-trace(times(unit, rest)) / 2)
        self.steps.append(
            Step(
                "matrix",
                scale.symbol,
                defined=[df, after],
                law=self.laws[scale],
                scale=left,
                parts=[kernel_of(scale, prior.df, before)],
            )
        )

    def evidence(self) -> Expr:
        informed = [x for x in (*self.laws, *self.held) if x.law is None]
        if informed:
            raise Refusal(
                f"there is no evidence under the improper prior of {informed[0].name}, "
                "which is only known up to a constant",
                "improper",
            )
        return powsimp(Mul(*self.factors), combine="exp")

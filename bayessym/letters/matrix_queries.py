"""The law of a linear function of normal vectors, of a scale, or of shares, after an update."""

from __future__ import annotations

from collections.abc import Mapping

from sympy import Determinant, Expr, Identity, MatrixExpr, Pow, S, ZeroMatrix, sqrt

from bayessym.errors import OutOfReach
from bayessym.letters import named_laws as laws
from bayessym.letters.matrix_algebra import (
    as_matrix,
    entry,
    inverse,
    is_matrix,
    is_zero,
    minus,
    plus,
    times,
    trace,
    transposed,
)
from bayessym.letters.matrix_model import SCALAR, Affine, Random
from bayessym.letters.named_laws import Named
from bayessym.letters.updates import IN_NUMBERS, Step, Update, kernel_of, per_unit

Errors = dict[Random, MatrixExpr]  # the load of each variable's own error; those are independent given the scales


def _in_errors(update: Update, value: Affine) -> tuple[MatrixExpr, Errors]:
    """Replace each normal vector, the latest first, by its mean plus its own error."""
    mean, loads = update.reduced(value)
    errors: Errors = {}
    for x in reversed(update.model.variables.values()):
        if (load := loads.get(x)) is None or is_zero(load):
            continue
        if x.mean is None or x.law is None and x not in update.laws:
            raise OutOfReach(f"this function of {x.name} has no law that can be written in letters{IN_NUMBERS}")
        errors[x] = load
        own, parents = (as_matrix(update.laws[x].given["mean"]), {}) if x in update.laws else update.reduced(x.mean)
        mean = plus(times(load, own), mean)
        for parent, inner in parents.items():
            loads[parent] = plus(times(load, inner), loads.get(parent, ZeroMatrix(load.rows, inner.cols)))
    return mean, errors


def _covariance(update: Update, left: Errors, right: Errors, shape: tuple[Expr, Expr]) -> MatrixExpr:
    def own(x: Random) -> MatrixExpr:
        if x in update.laws:
            return as_matrix(update.laws[x].given["cov"])
        assert x.precision is not None  # a flat vector that has no posterior has no error either
        return inverse(update.put(x.precision))

    terms = (
        times(load, own(x), transposed(right[x], update.model.symmetric)) for x, load in left.items() if x in right
    )
    return plus(ZeroMatrix(*shape), *terms)


def _given_scale(update: Update, value: Affine, steps: list[Step]) -> tuple[laws.MvNormal, Random | None]:
    mean, errors = _in_errors(update, value)
    cov = _covariance(update, errors, errors, (mean.rows, mean.rows))
    scales = update.scales_in(cov)
    scale, others = next(iter(scales), None), scales[1:]
    if others or update.scales_in(mean) or not errors:
        raise OutOfReach(f"this has no law that can be written in letters{IN_NUMBERS}")
    law = laws.MvNormal(mean, cov)
    if len(errors) > 1 or not isinstance(next(iter(errors.values())), Identity):
        steps.append(Step("linear", value.meant, law=_as_asked(law, value), scale=scale.symbol if scale else None))
    return law, scale


def _per_unit(law: laws.MvNormal, scale: Random) -> Expr:
    if (found := per_unit(inverse(law.cov), scale)) is None:
        raise OutOfReach(f"this is a mixture over {scale.name} that has no closed form{IN_NUMBERS}")
    return found


def _scatter(scale: Random, parameter: MatrixExpr) -> MatrixExpr:
    """The scale matrix of an inverse Wishart variable, or the inverse of a Wishart variable's."""
    return inverse(parameter) if isinstance(scale.law, laws.Wishart) else parameter


def _mixed(update: Update, law: laws.MvNormal, scale: Random) -> laws.MvStudentT:
    """A normal vector whose precision is a multiple of a gamma or a Wishart variable is Student's t."""
    first, second = update.law(scale).given.values()
    own = _per_unit(law, scale)
    if not is_matrix(scale.symbol):
        return laws.MvStudentT(2 * first, law.mean, times(second / first, inverse(as_matrix(own))))
    df, scatter = first - law.mean.rows + 1, _scatter(scale, as_matrix(second))
    return laws.MvStudentT(df, law.mean, times(1 / (own * df), scatter))


def _mixing(update: Update, law: laws.MvNormal, scale: Random, x: Random) -> list[Expr]:
    """The kernel of the normal times the scale's, and what its integral is proportional to."""
    (first, second), own = update.law(scale).given.values(), _per_unit(law, scale)
    gap, symmetric = minus(x.column, law.mean), update.model.symmetric
    if not is_matrix(scale.symbol):
        shape, rate = first + S.Half * gap.rows, second + laws.square(gap, as_matrix(own), symmetric) / 2
        return [kernel_of(scale, shape, rate), Pow(rate, -shape, evaluate=False)]
    before = _scatter(scale, as_matrix(second))
    after, power = plus(before, times(own, gap, transposed(gap, symmetric))), -(first + 1) / 2
    ratio = 1 + own * laws.square(gap, inverse(before), symmetric)
    return [kernel_of(scale, first + 1, after), Determinant(after) ** power, ratio**power]


def _as_asked(law: laws.MvNormal | laws.MvStudentT, value: Affine) -> Named:
    """Return the law of a scalar as that of a number."""
    if value.rank != SCALAR and value.index is None:
        return law
    vector, matrix = (law.mean, law.cov) if isinstance(law, laws.MvNormal) else (law.loc, law.scale)
    if value.index is None:
        centre, spread = trace(vector), trace(matrix)
    else:
        centre, spread = entry(vector, value.index), entry(matrix, value.index, value.index)
    return (
        laws.Normal(centre, spread) if isinstance(law, laws.MvNormal) else laws.StudentT(law.df, centre, sqrt(spread))
    )


def variable_of(variables: Mapping[Expr, Random], value: Affine) -> Random | None:
    """Return the variable that a value is, or of which it is an entry."""
    return variables.get(value.formula)


def law_of(update: Update, value: Affine, steps: list[Step]) -> Named:
    x = variable_of(update.model.variables, value)
    if x is None or x.mean is not None:
        normal, scale = _given_scale(update, value, steps)
        if scale is None:
            return _as_asked(normal, value)
        law = _as_asked(_mixed(update, normal, scale), value)
        lines = _mixing(update, normal, scale, x) if x is not None and value.index is None else []
        key = "student" if not lines else "student_by_matrix" if is_matrix(scale.symbol) else "student_by_number"
        steps.append(Step(key, value.meant, law=law, scale=scale.symbol, parts=lines))
        return law
    if x in update.held or x.parent in update.held or isinstance(x.law, laws.Multinomial):
        raise OutOfReach(f"the law of {x.name} cannot be written in letters here{IN_NUMBERS}")
    if isinstance(x.law, laws.MvStudentT):
        return _as_asked(x.law, value)
    if x.parent is None:
        return update.law(x)
    law = laws.Categorical(as_matrix(update.law(x.parent).expectation()[0]))
    steps.append(Step("next_draw", x.symbol, law=law, scale=x.parent.symbol))
    return law


def joint_law(update: Update, value: Affine, scale: Random) -> tuple[Named, laws.MvNormal]:
    """Return the law of a normal vector and its scale, and that of the vector given the scale."""
    normal, found = _given_scale(update, value, [])
    if found is not scale or value.rank == SCALAR or value.index is not None:
        raise OutOfReach(f"in letters, a joint law is that of a normal vector and its own scale{IN_NUMBERS}")
    own, outer = _per_unit(normal, scale), update.law(scale)
    if isinstance(outer, laws.InverseGamma):
        return laws.NormalInverseGamma(normal.mean, inverse(as_matrix(own)), *outer.given.values()), normal
    if isinstance(outer, laws.Gamma):
        return laws.NormalGamma(normal.mean, as_matrix(own), outer.shape, outer.rate), normal
    family = laws.NormalWishart if isinstance(outer, laws.Wishart) else laws.NormalInverseWishart
    df, matrix = outer.given.values()
    return family(normal.mean, own, df, as_matrix(matrix)), normal


def cross_covariance(update: Update, left: Affine, right: Affine) -> MatrixExpr:
    (a, first), (b, second) = _in_errors(update, left), _in_errors(update, right)
    each = (_covariance(update, errors, errors, (m.rows, m.rows)) for m, errors in ((a, first), (b, second)))
    if update.scales_in(a, b, *each):
        raise OutOfReach(
            f"beside a random scale, only a vector's covariance with itself is written in letters{IN_NUMBERS}"
        )
    return _covariance(update, first, second, (a.rows, b.rows))


def share_variance(law: laws.Dirichlet, index: Expr) -> Expr:
    mean = entry(as_matrix(law.expectation()[0]), index)
    return mean * (S.One - mean) / (laws.total(law.alphas) + 1)

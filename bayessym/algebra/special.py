"""Special functions that stay as written: each tail has its own formula, and no giant number is spelled out."""

from __future__ import annotations

from typing import cast

from sympy import Add, Expr, Mul, S, Symbol, atan, exp, factorial, log, oo, pi, sqrt, zeta
from sympy.core.numbers import Infinity, NegativeInfinity

from bayessym.algebra.events import Bend, Event, If, Less
from bayessym.algebra.numbers import bits, to_fmpq, to_sympy
from bayessym.algebra.symbols import UNDEFINED, Node, Unknown, contains, parts, symbols


class Power(Node):
    """A power of a rational number that would be long to write out, or slow for SymPy to rearrange."""

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_positive or None

    def _eval_power(self, exponent: Expr) -> Expr:
        return power(self.args[0], self.args[1] * exponent)

    def _eval_derivative(self, x: Symbol) -> Expr:
        return self * log(self.args[0]) * self.args[1].diff(x)


def power(base: Expr, exponent: Expr, most_bits: int = 4000) -> Expr:
    """Return base**exponent, held as a `Power` where its digits would take more than `most_bits`."""
    if base.is_Rational and exponent.is_Rational and abs(base.p * base.q) > 1:
        if bits(base) * abs(exponent.p) > most_bits * exponent.q:
            return Power(base, exponent)
        if exponent.is_Integer:
            return to_sympy(to_fmpq(base) ** exponent.p)
        if base.p > 0 and (bits(base) > 100 or exponent.q > 100):
            return Power(base, exponent)
    elif base.is_Mul and exponent.is_Rational and base.args[0].is_Rational and abs(base.args[0].p * base.args[0].q) > 1:
        number = abs(base.args[0])
        return power(number, exponent, most_bits) * (base / number) ** exponent
    return base**exponent


class Log(Node):
    """The log of a number, inside an exponent. SymPy would turn c log n into log n^c there, however long that is."""

    is_real = True
    operation = "log"


def exponential(exponent: Expr) -> Expr:
    """Return exp(exponent), holding the logs of numbers as `Log` where any has a long coefficient."""
    if contains(exponent, log):
        logs = {node: Log(node.args[0]) for node in parts(exponent, log) if not symbols(node)}
        scaled = (node.as_coeff_Mul()[0] for node in parts(exponent, Mul) if not logs.keys().isdisjoint(node.args))
        if any(number.is_Rational and bits(number) > 10 for number in scaled):
            exponent = exponent.xreplace(logs)
    elif all(map(symbols, Add.make_args(exponent))) and not contains(
        exponent, (*UNDEFINED, Infinity, NegativeInfinity)
    ):
        return exp(exponent, evaluate=False)  # SymPy would find nothing to do, and slowly
    return exp(exponent)


class Gamma(Node):
    @classmethod
    def reduce(cls, a: Expr) -> Expr | None:
        if a.is_Integer and a.p <= 2:
            return S.One if a.p > 0 else S.ComplexInfinity
        return None

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_positive or None

    def _eval_derivative(self, x: Symbol) -> Expr:
        return self * Polygamma(S.Zero, self.args[0]) * self.args[0].diff(x)


class Polygamma(Node):
    is_real = True

    def tabulated(self) -> Expr | None:
        """Return the value in elementary terms, at small whole and half numbers."""
        n, a = self.args
        if not (a.is_Rational and a.q <= 2 and 0 < a < (200 if n is S.Zero else 12)):
            return None
        start, weight = S.One / a.q, (-1) ** n * factorial(n)
        if n is S.Zero:
            first = -S.EulerGamma + 2 * log(start)
        else:
            first = -weight * zeta(n + 1) * (1 if a.q == 1 else 2 ** (n + 1) - 1)
        return first + weight * Add(*((start + j) ** (-n - 1) for j in range(a - start)))

    def _eval_derivative(self, x: Symbol) -> Expr:
        return Polygamma(self.args[0] + 1, self.args[1]) * self.args[1].diff(x)


class Factorial(Node):
    is_positive = True

    def definition(self) -> Expr:
        return Gamma(self.args[0] + 1)


def _choose_by_gammas(n: Expr, k: Expr) -> Expr:
    return Gamma(n + 1) / (Gamma(k + 1) * Gamma(n - k + 1))


class Choose(Node):
    is_nonnegative = True

    @classmethod
    def reduce(cls, n: Expr, k: Expr) -> Expr | None:
        return S.One if k is S.Zero or k == n else n if k is S.One else None

    def definition(self) -> Expr:
        return _choose_by_gammas(*self.args)


class SignedChoose(Node):
    """A binomial coefficient whose arguments may make it negative, as (1/2 choose 2) is."""

    is_real = True

    def definition(self) -> Expr:
        return _choose_by_gammas(*self.args)


class BetaFunction(Node):
    is_positive = True

    def definition(self) -> Expr:
        a, b = self.args
        return Gamma(a) * Gamma(b) / Gamma(a + b)


class Sigmoid(Node):
    """A function that rises from 0 to 1, with f(-z) = 1 - f(z)."""

    is_positive = True

    @classmethod
    def reduce(cls, z: Expr) -> Expr | None:
        return S.Half if z is S.Zero else S.One if z is oo else S.Zero if z is -oo else None

    @staticmethod
    def inverse(p: Expr) -> Expr:
        raise NotImplementedError


class Phi(Sigmoid):
    """The standard normal cdf."""

    @classmethod
    def reduce(cls, z: Expr) -> Expr | None:
        sign, rest = z.as_coeff_Mul()
        if isinstance(rest, Probit) and abs(sign) == 1:
            return rest.args[0] if sign == 1 else 1 - rest.args[0]
        return super().reduce(z)

    @staticmethod
    def inverse(p: Expr) -> Expr:
        return Probit(p)

    def _eval_derivative(self, x: Symbol) -> Expr:
        z = self.args[0]
        return exponential(-(z**2) / 2) / sqrt(2 * pi) * z.diff(x)


class Probit(Node):
    is_real = True

    @classmethod
    def reduce(cls, p: Expr) -> Expr | None:
        if p.is_Rational and S.Half >= p > 0:
            return S.Zero if p == S.Half else -cls(1 - p)
        return p.args[0] if isinstance(p, Phi) else None

    def _eval_derivative(self, x: Symbol) -> Expr:
        return sqrt(2 * pi) * exp(self**2 / 2) * self.args[0].diff(x)


class Logistic(Sigmoid):
    @classmethod
    def reduce(cls, z: Expr) -> Expr | None:
        sign, rest = z.as_coeff_Mul()
        if isinstance(rest, log) and abs(sign) == 1:
            top, bottom = rest.args[0].as_numer_denom()
            return (top if sign == 1 else bottom) / (top + bottom)
        return super().reduce(z)

    @staticmethod
    def inverse(p: Expr) -> Expr:
        return log(p / (1 - p))

    def _eval_derivative(self, x: Symbol) -> Expr:
        z = self.args[0]
        return self * Logistic(-z) * z.diff(x)


class Incomplete(Node):
    """A regularised incomplete integral. Its last argument is the limit."""

    is_nonnegative = True

    def integrand(self) -> Expr:
        raise NotImplementedError

    def _eval_derivative(self, x: Symbol) -> Expr:
        if any(x in symbols(arg) for arg in self.args[:-1]):
            raise NotImplementedError("the derivative of an incomplete integral in its shape")
        return self.integrand() * self.args[-1].diff(x)


class GammaP(Incomplete):
    """P(a, z): the share of Γ(a) below z."""

    @classmethod
    def reduce(cls, a: Expr, z: Expr) -> Expr | None:
        if z is S.Zero or z is oo or a is S.Zero:
            return S.Zero if z is S.Zero and a is not S.Zero else S.One
        return 1 - exp(-z) if a is S.One else None

    def integrand(self) -> Expr:
        a, z = self.args
        return z ** (a - 1) * exp(-z) / Gamma(a)


class GammaQ(Incomplete):
    """Q(a, z) = 1 - P(a, z)."""

    @classmethod
    def reduce(cls, a: Expr, z: Expr) -> Expr | None:
        lower = GammaP.reduce(a, z)
        return None if lower is None else 1 - lower

    def integrand(self) -> Expr:
        a, z = self.args
        return -(z ** (a - 1)) * exp(-z) / Gamma(a)


class BetaI(Incomplete):
    """I(a, b, z): the share of B(a, b) below z."""

    @classmethod
    def reduce(cls, a: Expr, b: Expr, z: Expr) -> Expr | None:
        if a is S.Zero or b is S.Zero:
            return S.One if a is S.Zero else S.Zero
        if z is S.Zero or z is S.One or (z is S.Half and a == b):
            return z
        return power(z, a) if b is S.One else 1 - power(1 - z, b) if a is S.One else None

    def integrand(self) -> Expr:
        a, b, z = self.args
        return z ** (a - 1) * (1 - z) ** (b - 1) / BetaFunction(a, b)


class StudentCdf(Node):
    """StudentCdf(df, z): the cdf of Student's t. It is smooth, although its formula has two branches."""

    is_positive = True

    @classmethod
    def reduce(cls, df: Expr, z: Expr) -> Expr | None:
        return S.Half + atan(z) / pi if df is S.One and z.is_finite is not False else Sigmoid.reduce(z)

    def definition(self) -> Expr:
        df, z = self.args
        tail = BetaI(df / 2, S.Half, df / (df + z**2)) / 2
        return Bend(Less(z, S.Zero), tail, 1 - tail)

    def _eval_derivative(self, x: Symbol) -> Expr:
        df, z = self.args
        if x in symbols(df):
            raise NotImplementedError("the derivative in the degrees of freedom")
        return (1 + z**2 / df) ** (-(df + 1) / 2) / (sqrt(df) * BetaFunction(df / 2, S.Half)) * z.diff(x)


class Either(Node):
    """Two formulas for one probability, such as F(b) - F(a) and S(a) - S(b). Numerics take the more accurate."""

    is_nonnegative = True

    @classmethod
    def reduce(cls, first: Expr, second: Expr) -> Expr | None:
        return first if first == second or first.is_Rational else None

    def definition(self) -> Expr:
        return self.args[0]


class Dominated(Node):
    """Dominated(term, majorant): the term of a sum, with a smooth bound on its size that says when the sum is done."""

    is_real = True

    @classmethod
    def reduce(cls, term: Expr, majorant: Expr) -> Expr | None:
        return term if term is S.Zero else None

    def definition(self) -> Expr:
        return self.args[0]

    def _eval_derivative(self, x: Symbol) -> Expr:
        raise NotImplementedError("a bound on a term is none on its derivative")


class DefiniteIntegral(Node):
    """DefiniteIntegral(f, x, y, …): the integral, or sum, of f over the whole range of each unknown."""

    is_real = True

    @classmethod
    def reduce(cls, integrand: Expr, *over: Unknown) -> Expr | None:
        return integrand if not over or integrand is S.Zero else None

    @property
    def bound(self) -> frozenset[Symbol]:
        return frozenset(self.over)

    @property
    def integrand(self) -> Expr:
        return self.args[0]

    @property
    def over(self) -> tuple[Unknown, ...]:
        return cast("tuple[Unknown, ...]", self.args[1:])

    def _eval_derivative(self, x: Symbol) -> Expr:
        if any(x in symbols(node) for node in parts(self.integrand, Event)):
            raise NotImplementedError("the derivative of an integral whose edges move")
        return DefiniteIntegral(self.integrand * log_slope(self.integrand, x), *self.over)


def log_slope(expr: Expr, x: Symbol) -> Expr:
    """Return the derivative of the log of a product, a factor at a time."""
    terms = []
    for factor in Mul.make_args(expr):
        if x in symbols(factor) and not isinstance(factor, Event):
            base, exponent = factor.args if isinstance(factor, Power) else factor.as_base_exp()
            terms.append(exponent.diff(x) * log(base) if x in symbols(exponent) else S.Zero)
            terms.append(exponent * base.diff(x) / base if x in symbols(base) else S.Zero)
    return Add(*terms)


def complement(p: Expr) -> Expr:
    """Return 1 - p, in a form that keeps its digits when p is near 1."""
    if isinstance(p, Sigmoid):
        return p.func(-p.args[0])
    if isinstance(p, GammaP | GammaQ):
        return (GammaQ if isinstance(p, GammaP) else GammaP)(*p.args)
    if type(p) is If:
        return If(p.args[0], complement(p.args[1]), complement(p.args[2]))
    return 1 - p


def multiply(*factors: Expr) -> Expr:
    """Multiply, leaving long rationals to FLINT, whose gcd is not quadratic."""
    numbers = [factor for factor in factors if factor.is_Rational]
    if len(numbers) < 2:
        return Mul(*factors)
    product = to_fmpq(numbers[0])
    for number in numbers[1:]:
        product *= to_fmpq(number)
    return Mul(to_sympy(product), *(factor for factor in factors if not factor.is_Rational))

r"""Reading printed LaTeX as a number, the way a reader would. Nothing here comes from bayessym.

The conventions:

- Juxtaposition binds more tightly than a slash, so a/b c is a/(bc). A slash and a × go from left to right.
- The sign of a sum, a product or a derivative reaches to the end of its term, and an integral to its differential.
- A log without brackets takes all the factors that are juxtaposed after it, up to the next function.
- Digits with a thin space between them are one number, and a whole number before a fraction of two is a mixed number.
- A distribution by its name has the value of its density at `scope[AT]`.

A formula is parsed into a function of a scope, which holds the letters that sums and integrals have bound.
"""

import operator
import re
from itertools import pairwise, product

import mpmath
import numpy as np
from scipy import integrate, stats

mp = mpmath.mp.clone()
mp.dps = 40

AT = "at"  # in a scope: where a named distribution is valued
BRACKETED = "bracketed"  # in a scope: the letter that the limits of [F]_a^b belong to
RANGES = "ranges"  # in a scope: the values of each letter that is summed over with no limits
NO_NESTING = "no nesting"  # in the scope of an integrand: whether a further integral would take too long
MOST_TERMS = 1000
DIFFERENTIAL, TRANSPOSE = r"\mathrm{d}", r"\mathrm{T}"

TOKEN = re.compile(
    r"\x01.*?\x02|\d[\d.]*(?:\\,\d+)*|\\(?:mathrm|mathbf|mathcal|begin|end)\{\w+\}|\\\\(?:\[\w+\])?|\\[A-Za-z]+|\\.|\S"
)
SPACING = re.compile(r"\\([,! ]|quad|(big|Big|bigg)[lr]?)|\x01\x02")
RELATIONS = {
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
    r"\le": operator.le,
    r"\ge": operator.ge,
    r"\ne": operator.ne,
}
ENDS_OF_A_PRODUCT = {
    *RELATIONS,
    *("", "+", "-", "/", ")", "]", "}", ",", "&", "\\\\", DIFFERENTIAL),
    *(r"\times", r"\approx", r"\in", r"\rvert", r"\rfloor", r"\end{cases}", r"\end{pmatrix}", "\x01or\x02"),
}
CONSTANTS = {r"\pi": mp.pi, r"\mathrm{e}": mp.e, r"\infty": mp.inf}
FUNCTIONS = {
    r"\exp": mp.exp,
    r"\Gamma": mp.gamma,
    r"\mathrm{B}": mp.beta,
    r"\Phi": mp.ncdf,
    r"\mathrm{logistic}": lambda z: 1 / (1 + mp.exp(-z)),
    r"\psi": mp.digamma,
    r"\zeta": mp.zeta,
    r"\arctan": mp.atan,
    r"\sin": mp.sin,
    r"\cos": mp.cos,
    r"\tan": mp.tan,
    r"\mathrm{tr}": lambda matrix: mp.fsum(matrix[j, j] for j in range(matrix.rows)),
    r"\max": max,
    r"\min": min,
}
WITH_A_SUBSCRIPT = {
    "I": lambda z, a, b: mp.betainc(a, b, 0, z, regularized=True),
    "G": lambda a, z: mp.gammainc(a, 0, z, regularized=True),
    "T": lambda df, z: mp.mpf(stats.t.cdf(float(z), float(df))),
}
# The names of the parameters are those that are printed.
LAWS = {
    r"\mathcal{N}": lambda mean, variance: stats.norm(mean, variance**0.5),
    "t": lambda df, location, scale: stats.t(df, location, scale),
    r"\mathrm{Bernoulli}": stats.bernoulli,
    r"\mathrm{Beta}": stats.beta,
    r"\mathrm{BetaBinomial}": stats.betabinom,
    r"\mathrm{Binomial}": stats.binom,
    r"\mathrm{Cauchy}": stats.cauchy,
    r"\mathrm{Dirichlet}": lambda *alphas: stats.dirichlet(alphas),
    r"\mathrm{DiscreteUniform}": lambda lower, upper: stats.randint(lower, upper + 1),
    r"\mathrm{Exponential}": lambda rate=None, scale=None: stats.expon(scale=scale or 1 / rate),
    r"\mathrm{Gamma}": lambda shape, rate=None, scale=None: stats.gamma(shape, scale=scale or 1 / rate),
    r"\mathrm{Geometric}": stats.geom,
    r"\mathrm{InverseGamma}": lambda shape, scale: stats.invgamma(shape, scale=scale),
    r"\mathrm{InverseGaussian}": lambda mean, shape: stats.invgauss(mean / shape, scale=shape),
    r"\mathrm{Laplace}": stats.laplace,
    r"\mathrm{LogNormal}": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    r"\mathrm{Lomax}": lambda shape, scale: stats.lomax(shape, scale=scale),
    r"\mathrm{NegativeBinomial}": stats.nbinom,
    r"\mathrm{Pareto}": lambda shape, minimum: stats.pareto(shape, scale=minimum),
    r"\mathrm{Poisson}": stats.poisson,
    r"\mathrm{Uniform}": lambda lower, upper: stats.uniform(lower, upper - lower),
    r"\mathrm{Weibull}": lambda shape, scale, location=0: stats.weibull_min(shape, location, scale),
}


class Unreadable(Exception):
    """The formula is beyond this reader. That says nothing against the formula."""


def tokens(tex):
    found = (token for token in TOKEN.findall(re.sub("[\x03\x04]", "", tex)) if not SPACING.fullmatch(token))
    return tuple("\\\\" if token.startswith("\\\\") else token.replace("tfrac", "frac") for token in found)


def read(tex, atoms=None, scope=None):
    """Return the value of each side of `a = b ≈ c`. `atoms` maps the tokens of a letter to a function of the scope."""
    parser = Parser(tokens(tex), atoms or {})
    sides = [parser.sum()]
    while parser.take("=", r"\approx"):
        sides.append(parser.sum())
    parser.expect("")
    return [side(scope or {}) for side in sides]


def lifted(function, *parts):
    return lambda scope: function(*(part(scope) for part in parts))


def constant(value):
    return lambda scope: value


def is_matrix(value):
    return isinstance(value, mp.matrix)


def multiplied(left, right):
    """A factor of zero, such as an indicator, wins over one that has no value there."""

    def value(scope):
        try:
            first = left(scope)
        except (ZeroDivisionError, ValueError):
            if right(scope) == 0:
                return mp.zero
            raise
        result = first * right(scope)
        return result[0, 0] if is_matrix(result) and result.rows == result.cols == 1 else result

    return value


class Parser:
    def __init__(self, items, atoms):
        self.items, self.at, self.atoms = items, 0, atoms
        self.compared = []  # the sides of the relations read so far
        self.longest_first = sorted(atoms, key=len, reverse=True)

    def peek(self, ahead=0):
        return self.items[self.at + ahead] if self.at + ahead < len(self.items) else ""

    def take(self, *wanted):
        if self.peek() not in wanted:
            return None
        self.at += 1
        return self.peek(-1) or "end"

    def expect(self, *wanted):
        if not self.take(*wanted):
            raise Unreadable(f"{wanted[0]!r} was expected at {' '.join(self.items[self.at :][:6])!r}")

    def closed(self, part, *closing):
        self.expect(*closing)
        return part

    def group(self):
        self.expect("{")
        return self.closed(self.sum(), "}")

    def listed(self, item, separator=","):
        found = [item()]
        while self.take(separator):
            found.append(item())
        return found

    def arguments(self):
        self.expect("(", "[")
        return self.closed(self.listed(self.sum), ")", "]")

    def known(self):
        """The longest atom that starts here, and is not just the start of another letter."""
        for atom in self.longest_first:
            if self.items[self.at : self.at + len(atom)] == atom and self.peek(len(atom)) not in ("_", "'"):
                return atom
        return None

    def letter(self):
        if (atom := self.known()) is None:
            raise Unreadable(f"no letter is known at {' '.join(self.items[self.at :][:6])!r}")
        self.at += len(atom)
        return atom

    # Arithmetic.

    def sum(self):
        total = lifted(operator.neg, self.term()) if self.take("-") else self.term()
        while sign := self.take("+", "-"):
            total = lifted(operator.add if sign == "+" else operator.sub, total, self.term())
        return total

    def term(self):
        value = self.juxtaposed()
        while sign := self.take(r"\times", "/"):
            other = self.juxtaposed()
            value = lifted(operator.truediv, value, other) if sign == "/" else multiplied(value, other)
        return value

    def juxtaposed(self, until=()):
        value = self.factor()
        while self.peek() not in ENDS_OF_A_PRODUCT and self.peek() not in until:
            value = multiplied(value, self.factor())
        return value

    def factor(self):
        value = self.primary()
        while sign := self.take("^", "!"):
            if sign == "!":
                value = lifted(mp.factorial, value)
            elif self.peek(1) == TRANSPOSE:
                self.at += 3
                value = lifted(lambda matrix: matrix.T if is_matrix(matrix) else matrix, value)
            else:
                value = lifted(lambda a, b: a ** (int(b) if is_matrix(a) else b), value, self.group())
        return value

    def primary(self):
        is_law = self.peek() in LAWS and self.peek(1) == "(" and (self.peek() != "t" or self.peek(2) == "\x01df\x02")
        if is_law:
            return self.law()
        if self.known():
            letter = self.letter()
            return lambda scope: scope[letter] if letter in scope else self.atoms[letter](scope)
        token, self.at = self.peek(), self.at + 1
        if token[:1].isdigit():
            return self.number(token)
        if token[:1] == "\x01":
            return constant(token[1:-1])
        if token in CONSTANTS:
            return constant(+CONSTANTS[token])
        if token == r"\Phi" and self.take("^"):
            self.group()
            return lifted(lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), *self.arguments())
        if token == r"\psi" and self.take("^"):
            return lifted(mp.psi, self.group(), *self.arguments())
        if token in FUNCTIONS:
            return lifted(FUNCTIONS[token], *self.arguments())
        if token in WITH_A_SUBSCRIPT and self.take("_"):
            return lifted(WITH_A_SUBSCRIPT[token], self.group(), *self.arguments())
        return self.construct(token)

    def construct(self, token):
        match token:
            case "{":
                return self.closed(self.sum(), "}")
            case "(" | "[":
                return self.bracket(token)
            case r"\frac" if self.peek(1) in (DIFFERENTIAL, r"\partial"):
                return self.derivative()
            case r"\begin{cases}":
                return self.cases()
            case r"\begin{pmatrix}":
                rows = self.closed(self.listed(lambda: self.listed(self.sum, "&"), "\\\\"), r"\end{pmatrix}")
                return lambda scope: mp.matrix([[entry(scope) for entry in row] for row in rows])
            case r"\int":
                return self.integral()
            case r"\sum" | r"\prod":
                return self.repeated(mp.fsum if token == r"\sum" else mp.fprod)
        return self.function(token)

    def function(self, token):
        """A function or a constant that has a notation of its own."""
        match token:
            case r"\frac":
                return lifted(operator.truediv, self.group(), self.group())
            case r"\binom":
                return lifted(mp.binomial, self.group(), self.group())
            case r"\sqrt":
                return lifted(mp.sqrt, self.group())
            case r"\log" if self.peek() == "(":
                return lifted(mp.log, *self.arguments())
            case r"\log":
                return lifted(mp.log, self.juxtaposed(until={r"\log", r"\int", r"\sum", r"\prod", *FUNCTIONS}))
            case r"\gamma" if self.items[self.at : self.at + 4] == ("_", "{", r"\mathrm{E}", "}"):
                self.at += 4
                return constant(+mp.euler)
            case r"\lvert":
                return lifted(lambda x: mp.det(x) if is_matrix(x) else abs(x), self.closed(self.sum(), r"\rvert"))
            case r"\lfloor":
                return lifted(mp.floor, self.closed(self.sum(), r"\rfloor"))
            case r"\mathbf{1}":
                self.expect("[")
                return lifted(lambda holds: mp.mpf(int(holds)), self.closed(self.condition(), "]"))
        raise Unreadable(f"{token!r} is not known")

    def number(self, token):
        whole = mp.mpf(token.replace("\\,", ""))
        following = "".join(self.items[self.at : self.at + 7])
        if token.isdigit() and re.fullmatch(r"\\frac\{\d+\}\{\d+\}", following):
            return lifted(operator.add, constant(whole), self.primary())
        return constant(whole)

    def bracket(self, opening):
        """Grouping, a row in round brackets, an interval in square ones, or [F] between two limits."""
        items = self.closed(self.listed(self.sum), ")" if opening == "(" else "]")
        if len(items) > 1:
            return lifted(lambda *entries: mp.matrix([entries] if opening == "(" else entries), *items)
        if self.peek() != "_":
            return items[0]
        lower, upper = self.limits()

        def at(end, inward, scope):
            near = mp.sign(end) * mp.mpf(10) ** 60 if mp.isinf(end) else end or inward * mp.mpf(10) ** -200
            return items[0](scope | {scope[BRACKETED]: near})

        return lambda scope: at(upper(scope), -1, scope) - at(lower(scope), 1, scope)

    # Conditions.

    def condition(self):
        either = self.listed(lambda: lifted(lambda *each: all(each), *self.listed(self.statement)), "\x01or\x02")
        return lifted(lambda *each: any(each), *either)

    def statement(self):
        if self.take(r"\neg"):
            return lifted(operator.not_, self.statement())
        start = self.at
        if self.take("("):
            try:
                return self.closed(self.condition(), ")")
            except Unreadable:
                self.at = start
        left, links = self.sum(), []
        if self.take(r"\in"):
            return self.closed(lifted(mp.isint, left), r"\mathbf{Z}")
        while sign := self.take(*RELATIONS):
            right = self.sum()
            links.append(lifted(lambda a, b, sign=sign: RELATIONS[sign](_tidied(a), _tidied(b)), left, right))
            self.compared += [left, right]
            left = right
        if not links:
            raise Unreadable("a relation was expected")
        return lifted(lambda *each: all(each), *links)

    def cases(self):
        def row():
            value = self.closed(self.sum(), "&")
            return value, constant(True) if self.take("\x01otherwise\x02") else self.condition()

        rows = self.closed(self.listed(row, "\\\\"), r"\end{cases}")
        return lambda scope: next((value(scope) for value, holds in rows if holds(scope)), mp.zero)

    # Calculus.

    def limits(self):
        self.expect("_")
        return self.closed(self.group(), "^"), self.group()

    def derivative(self):
        self.at += 5  # {d}{d
        letter = self.closed(self.letter(), "}")
        body, step = self.term(), mp.mpf(10) ** -7

        def value(scope):
            x = scope[letter] if letter in scope else self.atoms[letter](scope)
            return (body(scope | {letter: x + step}) - body(scope | {letter: x - step})) / (2 * step)

        return value

    def integral(self):
        lower, upper = self.limits()
        start = len(self.compared)
        body = constant(mp.one) if self.peek() == DIFFERENTIAL else self.sum()
        self.expect(DIFFERENTIAL)
        letter, sides = self.letter(), self.compared[start:]

        def value(scope):
            a, b, is_inner = float(lower(scope)), float(upper(scope)), NO_NESTING in scope
            if is_inner and (np.isinf(b - a) or scope[NO_NESTING]):
                raise Unreadable("nested integrals take too long")
            inside = scope | {NO_NESTING: is_inner or np.isinf(b - a)}
            levels = [{side(inside | {letter: mp.mpf(x)}) for x in (0.3, 0.7)} for side in sides]
            jumps = {float(at) for at, *others in levels if not others and not isinstance(at, str) and a < at < b}
            return _area(lambda x: _real(body(inside | {letter: mp.mpf(x)})), [a, *sorted(jumps), b])

        return value

    def repeated(self, combine):
        self.expect("_")
        self.expect("{")
        letters = self.listed(self.letter)
        lower = self.closed(self.sum() if self.take("=") else None, "}")
        upper = self.group() if self.take("^") else None
        body = self.term()

        def value(scope):
            if lower is None:
                if not set(letters) <= scope.get(RANGES, {}).keys():
                    raise Unreadable("the range of a sum is not known")
                points = product(*(scope[RANGES][letter] for letter in letters))
                return combine(body(scope | dict(zip(letters, point, strict=True))) for point in points)
            first, last = lower(scope), upper(scope)
            count = int(min(last - first + 1, MOST_TERMS))
            terms = [body(scope | {letters[0]: first + j}) for j in range(count)]
            if first + count <= last and abs(terms[-1]) > 1e-10 * abs(mp.fsum(terms)):
                raise Unreadable("the sum has too many terms")
            return combine(terms)

        return value

    # Distributions.

    def law(self):
        def parameter():
            is_named = self.peek()[:1] == "\x01" and self.peek(1) not in (",", ")") and not self.known()
            return self.take(self.peek())[1:-1] if is_named else None, self.sum()

        family, self.at = LAWS[self.peek()], self.at + 2
        parameters = self.closed(self.listed(parameter), ")")
        ends = self.arguments() if self.take("\x01truncated to \x02") else None

        def value(scope):
            given = [(name, part(scope)) for name, part in parameters]
            at = [float(x) for x in scope[AT]]
            if is_matrix(given[0][1]):
                mean, covariance = (np.array(matrix.tolist(), float) for _, matrix in given)
                return mp.exp(stats.multivariate_normal(mean.ravel(), covariance).logpdf(at))
            law = family(*(float(x) for name, x in given if not name), **{name: float(x) for name, x in given if name})
            at = at if hasattr(law, "alpha") else at[0]
            height = mp.exp(float(law.logpmf(at) if _has_mass(law) else law.logpdf(at)))
            if ends is None:
                return height
            lower, upper = (float(end(scope)) for end in ends)
            below = law.cdf(lower - 1 if _has_mass(law) else lower)
            return height * (lower <= at <= upper) / (law.cdf(upper) - below)

        return value


def _real(value):
    if mp.im(value):
        raise Unreadable("the integrand is not real")
    return float(mp.re(value))


def _area(function, cuts):
    pieces = [integrate.quad(function, *ends, epsabs=0, epsrel=1e-6, full_output=True)[:2] for ends in pairwise(cuts)]
    area, error = np.sum(pieces, axis=0)
    if not error <= 2e-6 * abs(area):
        raise Unreadable("the quadrature did not settle")
    return mp.mpf(float(area))


def _tidied(value):
    """Drop the last few digits, so that 0.1 + 0.2 = 0.3."""
    return value if isinstance(value, str) else mp.mpf(mp.nstr(value, 18))


def _has_mass(law):
    return isinstance(getattr(law, "dist", None), stats.rv_discrete)

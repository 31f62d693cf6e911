"""A product over draws as powers of sums over them, and the lines that work those sums out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sympy import Add, Expr, Mul, Pow, S, factor_terms, log, sqrt

from bayessym.algebra.events import Event, If
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import collect, degree, merged, powers, product, separate, substitute
from bayessym.algebra.rows import Row, RowProduct, Rows, RowSum, total
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import exponential, power
from bayessym.algebra.symbols import Column, Statistic, Unknown, contains, in_order, symbols, unknowns
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Table, Tabulated
from bayessym.tree.forms import (
    ALL_DRAWS,
    Among,
    Defined,
    Filled,
    Form,
    Frac,
    Minus,
    Raised,
    Repeated,
    by,
    defined,
    kept,
    plain,
    plus,
    raised,
    times,
)
from bayessym.working.sheet import Sheet

FEW_FACTORS = 8  # of a product over the data that is worked out
MOST_ADDED = 30  # values that the definition of a statistic lists


def product_over(sheet: Sheet, body: Expr, rows: Rows, among: Among = ALL_DRAWS) -> Expr:
    return _Statistics(sheet, rows, among).product(body)


class _Statistics:
    """Turns a product over rows into powers of sums, and defines each sum once."""

    def __init__(self, sheet: Sheet, rows: Rows, among: Among) -> None:
        self.sheet, self.rows, self.among, self.columns = sheet, rows, among, frozenset(rows.columns)
        self.chains: list[Chain] = []
        self.functions: list[Defined] = []

    def product(self, body: Expr) -> Expr:
        constant, body = separate(body, self.columns | unknowns(body))
        whole = power(plain(constant), self.rows.size)
        done, left = (
            [
                power(constant, self.rows.size)
                if constant.is_Rational or symbols(whole) and not contains(constant, Pow)
                else defined(whole, look=Raised(constant, self.rows.size))
            ],
            [],
        )
        exponents = merged(powers(body))
        scales = self._scales(exponents)
        for base, exponent in exponents.items():
            if base in scales.values():
                continue
            if base is S.Exp1:
                done.append(exponential(self._sum(exponent)))
            elif self.columns.isdisjoint(symbols(base)):
                done.append(power(base, self._sum(exponent)))
            elif self._is_to_an_unknown_power(base, exponent):
                fixed, moving = exponent.as_independent(*unknowns(exponent), as_Add=True)  # ∏ xᵃ = exp(a Σ log x)
                ratio = base / scales[base] if base in scales else base
                done.append(exponential(moving * self._statistic(log(ratio))))
                left += [(base, fixed)] if fixed is not S.Zero else []
            else:
                left.append((base, exponent))
        for is_constant in (True, False):
            if own := [pair for pair in left if (not unknowns(pair[0]) and not unknowns(pair[1])) == is_constant]:
                done.append(self._folded(RowProduct, product(own)))
        self._define()
        return Mul(*done)

    def _is_to_an_unknown_power(self, base: Expr, exponent: Expr) -> bool:
        is_datum = not self.columns.isdisjoint(symbols(base)) and not unknowns(plain(base))
        return is_datum and bool(unknowns(exponent)) and self.columns.isdisjoint(symbols(exponent))

    def _scales(self, exponents: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
        """Pair the x and the m of (m/x)ᵃ, as in a Pareto density, so that the statistic is Σ log(x/m)."""
        known = (base for base in exponents if base is not S.Exp1 and not unknowns(plain(base)))
        constants = {exponents[base]: base for base in known if self.columns.isdisjoint(symbols(base))}
        scales = {}
        for base, exponent in exponents.items():
            moving = exponent.as_independent(*unknowns(exponent), as_Add=True)[1]
            if self._is_to_an_unknown_power(base, exponent) and -moving in constants:
                scales[base] = constants.pop(-moving)
        return scales

    def _folded(self, kind: type, body: Expr) -> Expr:
        """A sum or product that stays as it is."""
        shown = Repeated(body, self.rows, kind is RowSum, self.among)
        value = kind(plain(body), self.rows)
        if (
            isinstance(value, RowProduct)
            and not symbols(value)
            and self.rows.entries is not None
            and self.rows.size <= FEW_FACTORS
        ):
            value = simplified(value.unrolled())
        symbol = defined(value, look=shown, positive=kind is RowProduct)
        symbol.arguments = tuple(in_order(unknowns(body)))
        return symbol

    def _define(self) -> None:
        if self.chains:
            self.sheet.add(st.Statistics(self.chains))
        xs = {x for symbol in self.functions for x in symbol.arguments if isinstance(x, Unknown)}
        if len(xs) == 1 and (k := xs.pop()).count and k.count <= MOST_ADDED and k.values is None:
            keys = [(k.lower + j,) for j in range(k.count)]
            cells = [Tabulated(f, [substitute(f.value, {k: at}) for (at,) in keys]) for f in self.functions]
            self.sheet.add(st.StatisticsByValue(k, Table([k], keys, cells)))

    def _sum(self, expr: Expr) -> Expr:
        terms = []
        for term in Add.make_args(expr):
            outside, inside = term.as_independent(*self.columns, as_Add=False)
            terms.append(outside * (self.rows.size if inside is S.One else self._sum_of(inside)))
        return Add(*terms)

    def _sum_of(self, expr: Expr) -> Expr:
        is_summary = self.rows.entries is None and not symbols(self.rows.size)  # it gives the mean and the spread
        if expr.is_Pow and expr.exp == 2 and (expr.base.is_Add or is_summary and expr.base in self.columns):
            centre, draw = expr.base.as_independent(*self.columns, as_Add=True)
            if symbols(draw) <= self.columns and (symbols(centre) or is_summary):
                return self._centred(*((-draw, centre) if draw.could_extract_minus_sign() else (draw, -centre)))
        if symbols(expr) <= self.columns and not expr.is_Add:
            return self._statistic(expr)
        if contains(expr, Event) and all(x.count for x in unknowns(expr)) and not contains(expr, If):
            return self._function(expr, "nm" if isinstance(expr, Event) else "STU")
        quadratic = [x for x in unknowns(expr) if degree(expr, {x}) == 2]
        if len(quadratic) == 1 and len(unknowns(expr)) > 1 and self.rows.entries is not None:
            weights, x = collect(expr, set(quadratic)), quadratic[0]
            split = [(x**n, *factor_terms(weights[x**n]).as_coeff_Mul()) for n in (2, 1, 0) if x**n in weights]
            return Add(*(number * monomial * self._function(rest, "ABC") for monomial, number, rest in split))
        terms = collect(expr, self.columns, 12) if len(unknowns(expr)) <= 1 else {expr: S.One}
        if all(symbols(monomial) <= self.columns for monomial in terms) and terms != {expr: S.One}:
            return Add(
                *(weight * (self.rows.size if m is S.One else self._statistic(m)) for m, weight in terms.items())
            )
        return self._folded(RowSum, expr)

    def _centred(self, draw: Expr, centre: Expr) -> Expr:
        """Σ (x - μ)² = S + n (x̄ - μ)², for the mean x̄ and the sum S of squared deviations from it."""
        rows, known = self.rows, self.sheet.known.statistics
        count = rows.size  # it is to cancel the 2 of a normal density, but no scale that happens to equal it
        if count.is_Integer and count > 2:
            count = known.setdefault(("count", count), defined(count, look=count))
        if rows.entries is None:
            mean = total(draw, rows) / rows.size
            scatter = (total(draw**2, rows) - rows.size * mean**2).expand(deep=False)
            if symbols(scatter) or scatter is S.Zero:
                return scatter + count * (kept(mean) - centre) ** 2
            if (rows, "scatter") not in known:
                known[rows, "scatter"] = symbol = defined(
                    scatter, look=Repeated((draw - kept(mean)) ** 2, rows, True), positive=True
                )
                symbol.formula = times(Minus(rows.size, S.One), Raised(sqrt(scatter / (rows.size - 1)), S(2)))
            return known[rows, "scatter"] + count * (kept(mean) - centre) ** 2
        key = ("mean", self._key(draw))
        if key not in known:
            value = total(draw, rows) / rows.size
            letters = [draw.name] if isinstance(draw, Column) and draw.name else ["u", "w"]
            known[key] = mean = defined(value, *(f"{letter}_bar" for letter in letters))
            chain = Chain(mean).eq(Frac(Repeated(draw, rows, True, self.among), rows.size))
            self.chains.append(self.sheet.end(chain.eq(Frac(self._added(draw), rows.size)), value))
            spread = total((draw - value) ** 2, rows)
            look = Repeated((draw - mean) ** 2, rows, True, self.among)
            known["scatter", self._key(draw)] = defined(spread, look=look, positive=True)
        return known["scatter", self._key(draw)] + count * (known[key] - centre) ** 2

    def _key(self, expr: Expr) -> tuple[object, ...]:
        """Each view of the model tallies the data anew, so a statistic is known by its formula and its values."""
        return str(expr), tuple(self.rows.unrolled(expr)), self.among.indices

    def _added(self, expr: Expr, is_sum: bool = True) -> Form:
        """The terms of a sum over the data: in their order where that is short, and else each with its count."""
        held, rows = in_order(lists_in(expr)), self.rows
        tally: Iterable[tuple[Row, int]]
        if all(len(column.entries) == rows.size for column in held):
            tally = ((row, 1) for row in zip(*(column.entries for column in held), strict=True))
        else:
            used = rows.used_by(plain(expr))
            held, tally = [*used.columns], zip(used.entries or (), used.counts, strict=True)
        terms = [(dict(zip(held, map(to_sympy, row), strict=True)), count) for row, count in tally]
        if not is_sum:
            return by(*(raised(Filled(expr, values), S(count)) for values, count in terms))
        if len(terms) > MOST_ADDED:
            return total(expr, rows)
        return plus([times(S(count), Filled(expr, values)) for values, count in terms])

    def _statistic(self, expr: Expr) -> Expr:
        if self.rows.entries is None:
            return total(expr, self.rows) if expr.is_Symbol else self._folded(RowSum, expr)
        key, value = ("sum", self._key(plain(expr))), total(plain(expr), self.rows)
        if key not in self.sheet.known.statistics:
            symbol = defined(value, look=Repeated(expr, self.rows, True, self.among))
            self.sheet.known.statistics[key] = symbol
        return self.sheet.known.statistics[key]

    def _function(self, expr: Expr, wishes: str) -> Expr:
        """A sum that depends on an unknown, such as the total up to a change point."""
        key = ("function", str(expr), self.rows.size, self.among.indices)
        if key not in self.sheet.known.statistics:
            symbol = defined(RowSum(plain(expr), self.rows), *wishes, arguments=in_order(unknowns(expr)))
            self.sheet.known.statistics[key] = symbol
            self.chains.append(Chain(symbol).eq(Repeated(expr, self.rows, True, self.among)))
            self.functions.append(symbol)
        return self.sheet.known.statistics[key]


def folds_in(expr: Expr) -> dict[Defined, Repeated]:
    """The symbols in an expression that stand for sums and products over the data, with what each looks like."""
    return {x: x.look for x in in_order(symbols(expr)) if isinstance(x, Defined) and isinstance(x.look, Repeated)}


def sums_in(expr: Expr) -> dict[Defined, Repeated]:
    """Those of them that are plain numbers."""
    found = folds_in(expr).items()
    return {x: look for x, look in found if not symbols(x.value) and not contains(x.value, RowSum | RowProduct)}


def with_sums(sheet: Sheet, expr: Expr) -> Expr:
    """Work out the sums over the data in an expression, each in a line of its own, and put them in."""
    chains = []
    for symbol, look in ((x, look) for x, look in sums_in(expr).items() if sheet.is_new(x)):
        helper, chain = _Statistics(sheet, look.rows, look.among), Chain(look)
        means = {x: x.value for x in symbols(look.term) if isinstance(x, Defined) and x.look is None}
        if symbol.formula is not None:
            chain.eq(symbol.formula)
        elif not look.is_sum:
            chain.eq(helper._added(look.term, is_sum=False))
        elif not _is_binary(look.term):
            added = (
                helper._added(substitute(look.term, {x: kept(at) for x, at in means.items()}))
                if not means
                else _deviations(look, {x: sheet.shown(at) for x, at in means.items()})
            )
            if added is not None:
                chain.eq(added)
        chains.append(sheet.end(chain, symbol.value))
    if chains:
        sheet.add(st.Sums(chains))
    is_typed = any(isinstance(x, Defined) and isinstance(x.look, Expr) for x in symbols(expr))
    numbers = {x: sheet.as_coefficient(x.value) for x in sums_in(expr)}
    return substitute(expr, {x: kept(number) if is_typed else number for x, number in numbers.items()})


def is_scatter(x: Expr) -> bool:
    """Whether a symbol is the sum of squared deviations from the mean of the draws."""
    if isinstance(x, Statistic):
        return x.which == "scatter"
    if not isinstance(x, Defined) or not isinstance(x.look, Repeated) or not x.look.is_sum or x.arguments:
        return False
    return x.look.term.as_base_exp()[1] == 2 and any(isinstance(mean, Defined) for mean in symbols(x.look.term))


def _is_binary(expr: Expr) -> bool:
    return isinstance(expr, Column) and set(expr.entries) <= {0, 1}


def _deviations(look: Repeated, means: dict[Expr, Form]) -> Form | None:
    (column, *others) = in_order(lists_in(look.term))
    if others or column.length != look.rows.size or column.length > MOST_ADDED:
        return None
    return plus([Filled(look.term, {column: to_sympy(entry), **means}) for entry in column.entries])


def lists_in(expr: Expr) -> frozenset[Column]:
    return frozenset(x for x in symbols(expr) if isinstance(x, Column))

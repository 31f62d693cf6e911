"""Formulas in LaTeX, as a textbook would set them: x - μ and not -μ + x, 0.08 and not 2/25, √(2π) in one piece."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import sympy
from sympy import Expr, Mul, Rational, S, exp, log

from bayessym.algebra import events, special
from bayessym.algebra.numbers import bits, decimal_places, plain
from bayessym.algebra.symbols import Column, Enclosed, Held, Label, Letter, Node, Unknown, symbols, unknowns
from bayessym.equations import Notation
from bayessym.tree import forms
from bayessym.tree.forms import Defined, Form, Seen, StandIn
from bayessym.writing import densities, notation, operators
from bayessym.writing.brackets import (
    ATOM,
    FRACTION,
    LOOSE,
    POWER,
    PRODUCT,
    QUOTIENT,
    SHOWN,
    SUM,
    Printable,
    Raw,
    Tex,
    bracketed,
    decimal_tex,
    elided,
)
from bayessym.writing.juxtaposition import closed_off, side_by_side
from bayessym.writing.names import Names, verbatim
from bayessym.writing.numerals import as_power, digit_count, rounded_text, with_a_power_if_tiny
from bayessym.writing.term_order import (
    common_denominator,
    is_below,
    is_fold,
    one_root,
    ordered,
    over_scales,
    rank,
    sign_inside,
)
from bayessym.writing.width import BREAK, TIMES, unbroken, width
from bayessym.writing.words import Words

LONGEST_NUMBER = 32  # characters; a longer one is rounded
FEWEST_ZEROS = 4  # after the point, of a rounded number that takes a power of ten
SMALL_TERM = 12  # a fraction with no larger term stays beside rounded numbers
GREATEST_DENOMINATOR = 10_000  # of a decimal that is turned into a fraction, to match those beside it
WIDEST_FRACTION = 280.0
MOST_PRINTED = 30  # of a sum or product that are all printed
NUMBERS_ALONE = r"(?:\\t?frac|\\Gamma|[-+\d.^{}() ]|\\[Bb]igg?[lr])*"  # with no product among them
MOST_ON_A_SHEET = 1000  # entries of one list; more belong in a data file
LONGEST_AS_DIGITS = 18  # of a perfect power that is written out
ROUNDED_DIGITS = 8  # of a number that is too long to show whole
WIDEST_EXPONENT, WIDEST_STACKED_EXPONENT = 60, 25  # points; past these, e^x is set as exp[x]
EULER = "\\mathrm{e}"
CONSTANTS = {
    S.Pi: "\\pi",
    S.Exp1: EULER,
    S.EulerGamma: "\\gamma_{\\mathrm{E}}",
    S.Infinity: "\\infty",
    S.NegativeInfinity: "-\\infty",
}


class Typesetter:
    """Turns forms into LaTeX, and keeps what a page has settled so far: its letters, its aliases and its notation.

    Each piece is returned with its precedence, and its parent adds brackets only where that is too low.
    `decimals` are the numbers that the user wrote as decimals, and `fractions` those written as fractions.
    """

    def __init__(
        self,
        names: Names | None = None,
        decimals: Iterable[Expr] = (),
        fractions: Iterable[Expr] = (),
        lang: str = "en",
    ) -> None:
        self.words = Words(lang)
        self.names, self.decimals, self.fractions = names or Names(), set(decimals), set(fractions)
        self.aliases: dict[Expr, str] = {}  # expressions and lists that go by a name
        self.used: dict[str, None] = {}  # the special notation met so far
        self.rounded = False  # whether a number was too long to show whole
        self.longest, self.index = LONGEST_NUMBER, "i"
        self.size = "n"  # the letter for the size of the sample, which stands below the parameters of a posterior
        self.chance, self.density = "P", "p"  # the signs for a probability and for a density
        self.seen: tuple[Seen, ...] = ()  # the problem's observations
        self.as_events: dict[Seen, Expr] = {}  # single draws that are written as x = 3
        self.same_as: Mapping[Seen, Seen] = {}  # the same observations, as other views of the model have them
        self.looks: Mapping[Expr, Form] = {}  # expressions that are printed as some notation
        self.approximated: Mapping[Unknown, tuple[Seen, ...]] = {}  # normal stand-ins, with their data
        self.is_sheet = False  # the page has no solution, so its reader needs every datum
        self.has_data_symbol = False
        self.prefers_greater = False  # the user compares two variables with > rather than <
        self.labelled: dict[Seen, str] = {}  # the observations that have been referred to by a label
        self.means: dict[str, dict[Expr, int]] = {}  # of each list, numbered as they are met
        self.group_means: Collection[str] = ()  # the lists that have several
        self._letters: dict[Hashable, str] = {}  # of what the working has introduced
        self._spelled_out: Collection[Expr] = ()
        self._is_inline = self._is_tall = False
        self.prefers_fractions = bool(self.fractions) and not self.decimals
        self.levels: Collection[Expr] = ()  # these are decimals, whatever the habit
        self._values: Mapping[Expr, Printable] = {}
        self._script = 0
        self._zeros = FEWEST_ZEROS  # it is less beside a number that has a power of ten
        self._figures = 0  # to which fractions are rounded, in a formula that has rounded numbers

    def __call__(self, form: Printable, at_least: int = LOOSE) -> str:
        tex, level = self.formula(form)
        return tex if level >= at_least else bracketed(tex)

    def solid(self, form: Printable, at_least: int = LOOSE) -> str:
        return unbroken(self(form, at_least))

    def small(self, form: Printable) -> str:
        """For a superscript or a limit, where a fraction takes a slash."""
        self._script += 1
        try:
            return self.solid(form)
        finally:
            self._script -= 1

    @contextmanager
    def in_a_sentence(self) -> Iterator[None]:
        """Set fractions with a slash."""
        saved, self._is_inline = self._is_inline, True
        try:
            yield
        finally:
            self._is_inline = saved

    @contextmanager
    def beside(self, numbers: Iterable[Expr]) -> Iterator[None]:
        """Give the fractions of one display one size."""
        self._is_tall = any(n.q > 2 and not self.is_decimal(n) and max(abs(n.p), n.q) >= 10 for n in numbers)
        try:
            yield
        finally:
            self._is_tall = False

    def alike(self, cells: Sequence[Form | None]) -> list[Form | None]:
        """Spell the numbers of one column all as decimals, or all as fractions."""
        numbers = [cell for cell in cells if isinstance(cell, Rational) and cell.q > 1]
        if len({self.is_decimal(n) for n in numbers}) < 2:
            return list(cells)
        as_decimal = bool(self.decimals) and all(decimal_places(n) is not None for n in numbers)
        return [
            forms.Spelled(cell, as_decimal) if isinstance(cell, Rational) and cell.q > 1 else cell for cell in cells
        ]

    def _sides(self, top: Callable[[], Tex], bottom: Callable[[], Tex]) -> tuple[Tex, Tex]:
        """The two sides of a fraction. If they are plain numbers, fractions within them take a slash."""
        sides = top(), bottom()
        if any("frac" in tex for tex, _ in sides) and all(
            re.fullmatch(NUMBERS_ALONE, unbroken(tex)) for tex, _ in sides
        ):
            with self.in_a_sentence():
                return top(), bottom()
        return sides

    def _side(self, factors: Sequence[Printable]) -> Tex:
        return self.formula(factors[0]) if len(factors) == 1 else (self.product(factors), PRODUCT)

    def _quotient(self, above: Sequence[Printable], below: Sequence[Printable]) -> Tex:
        """A sum that holds fractions is kept out of another fraction."""
        top, bottom = self._sides(partial(self._side, above or [S.One]), partial(self._side, below))
        if "\\frac" in top[0] and top[1] == SUM and "frac" not in bottom[0]:
            return self.fraction(("1", ATOM), bottom)[0] + bracketed(top[0]), PRODUCT
        if "\\frac" in bottom[0] and not above and len(below) == 1 and isinstance(below[0], forms.Raised):
            return self._raise(below[0].base, _negated(below[0].exponent))
        return self.fraction(top, bottom)

    @contextmanager
    def spelling_out(self, exprs: Collection[Expr]) -> Iterator[None]:
        """Print some named expressions in full."""
        saved, self._spelled_out = self._spelled_out, exprs
        try:
            yield
        finally:
            self._spelled_out = saved

    def alias(self, expr: Expr) -> str | None:
        is_open = expr in self.aliases and (expr in self._spelled_out or not unknowns(expr).isdisjoint(self._values))
        return None if is_open else self.aliases.get(expr)

    @contextmanager
    def behind_a_bar(self, held: Collection[Expr]) -> Iterator[None]:
        """A condition is not touched by a value that is put in for its variable, as in P(x - 1 | x > 5)."""
        saved = self._values
        self._values = {x: at for x, at in saved.items() if not isinstance(x, Unknown) or x in held}
        try:
            yield
        finally:
            self._values = saved

    def named_functions(self, xs: Sequence[Unknown]) -> list[Expr]:
        """The named expressions that would hide some variables in an integral over them."""
        formulas = (e for e in self.aliases if not isinstance(e, Column | events.Event))
        return [e for e in formulas if not unknowns(e).isdisjoint(xs) and not _is_share(e)]

    @property
    def is_small(self) -> bool:
        return bool(self._script)

    def inline(self, form: Printable) -> str:
        with self.in_a_sentence():
            return self(form)

    def level(self, form: Printable) -> str:
        """A probability level, which is a decimal wherever that ends."""
        if not isinstance(form, Rational):
            return self(form)
        return plain(form, 60) if form.q > 2 and decimal_places(form) is not None else self.small(form)

    def with_rounding(self, form: Printable) -> tuple[str, bool]:
        """Return a formula's LaTeX, and whether a number in it is rounded."""
        numbers = forms.roundings_in(form)
        self.rounded = False
        self._zeros = FEWEST_ZEROS - 2 * any("e-" in with_a_power_if_tiny(one.text, FEWEST_ZEROS) for one in numbers)
        self._figures = max((one.figures for one in numbers), default=0)
        try:
            return self(form), self.rounded
        finally:
            self._figures, self._zeros = 0, FEWEST_ZEROS

    def letter_of(self, thing: Hashable, *wishes: str) -> str:
        """The letter of something that has no name in the model. It is chosen when first needed."""
        key, wishes = thing, tuple(re.sub("_n$", f"_{self.size}", wish) for wish in wishes)
        if isinstance(thing, Column) and thing.numeric:  # a tally of a list keeps the list's letter
            key = frozenset(map(str, thing.entries))
        if len(wishes) == 1 and wishes[0].endswith("_bar"):
            return operators.barred(self.names.tex(wishes[0].removesuffix("_bar")))
        if key not in self._letters and wishes and wishes[0].endswith("_bar"):
            self._letters[key] = operators.barred(self.names.fresh(*(wish.removesuffix("_bar") for wish in wishes)))
        if key not in self._letters:
            self._letters[key] = self.names.fresh(*wishes, *"cabuw" if isinstance(thing, Column) else ())
        return self._letters[key]

    def most(self, usual: int) -> int:
        """How many entries of some data are printed."""
        return MOST_ON_A_SHEET if self.is_sheet else usual

    def word(self, key: str) -> str:
        return verbatim(self.words[key])

    def listing(self, items: Sequence[Printable], most: int = SHOWN) -> str:
        return f",{BREAK}\\ ".join("\\dots" if item is None else self.solid(item) for item in elided(items, most))

    def formula(self, form: Printable) -> Tex:
        match form:
            case Expr():
                return self._expr(form)
            case Raw(tex):
                return tex, ATOM
            case forms.Rounded() | forms.Spelled():
                return self._numeral(form)
            case forms.Filled(expr, values):
                return self._with({**self._values, **values}, expr)
            case forms.Named(look, _):
                return self.formula(look)
            case forms.Times() | forms.Plus() | forms.Minus() | forms.Frac() | forms.Raised():
                return self._arithmetic(form)
            case forms.Mean() | forms.Observed() | forms.Density() | forms.Subject() | forms.Query():
                return notation.notation(self, form), ATOM
            case forms.Family(dist, _):
                return densities.law_tex(self, dist), ATOM
        return operators.compound(self, form)

    def _numeral(self, form: forms.Rounded | forms.Spelled) -> Tex:
        if isinstance(form, forms.Rounded):
            self.rounded, text = True, with_a_power_if_tiny(form.text, self._zeros)
            return decimal_tex(text), SUM if text[0] == "-" else PRODUCT if "e" in text else ATOM
        if form.as_decimal:
            return plain(form.value, 60), SUM if form.value < 0 else ATOM
        return self.number(form.value, as_fraction=True)

    def _arithmetic(self, form: forms.Times | forms.Plus | forms.Minus | forms.Frac | forms.Raised) -> Tex:
        match form:
            case forms.Times(factors, True):
                return f" {TIMES}\\times ".join(closed_off([self(factor, PRODUCT) for factor in factors])), PRODUCT
            case forms.Times(factors):
                return self.product(elided(factors, MOST_PRINTED)), PRODUCT
            case forms.Plus(terms):
                return self._terms(terms)
            case forms.Minus(left, right):
                return ("-" if left is None else f"{self(left, SUM)} {BREAK}- ") + self(right, QUOTIENT), SUM
            case forms.Frac(top, bottom):
                return self.fraction(*self._sides(partial(self.formula, top), partial(self.formula, bottom)))
        return self._raise(form.base, form.exponent)

    @contextmanager
    def filling(self, values: Mapping[Expr, Printable]) -> Iterator[None]:
        """Print forms in the places of some symbols."""
        saved, self._values = self._values, values
        try:
            yield
        finally:
            self._values = saved

    def _with(self, values: Mapping[Expr, Printable], form: Printable) -> Tex:
        with self.filling(values):
            return self.formula(form)

    def _expr(self, expr: Expr) -> Tex:
        if expr in self._values:
            letters: dict[Expr, Printable] = {
                x: at for x, at in self._values.items() if isinstance(x, Letter | Defined)
            }
            return self._with(letters, self._values[expr])
        if (alias := self.alias(expr)) is not None:
            return alias, ATOM
        if expr.is_Rational:
            return self.number(expr)
        if (look := self._look(expr)) is not None:
            return self.formula(look)
        if isinstance(expr, Label):
            return verbatim(expr.text), ATOM
        if isinstance(expr, Node) or expr.args or expr.is_Symbol:
            return self._operation(expr)
        if expr is S.EulerGamma:
            self.used["euler_gamma"] = None
        return CONSTANTS.get(expr) or sympy.latex(expr), SUM if expr is S.NegativeInfinity else ATOM

    def _look(self, expr: Expr) -> Form | None:
        """The form that is printed in an expression's place, if there is one."""
        if isinstance(expr, Defined) and expr.look is not None:
            return expr.look
        if isinstance(expr, StandIn) and not expr.is_named:
            return expr.subject
        if expr in self.looks and unknowns(expr).isdisjoint(self._values):
            return self.looks[expr]
        if isinstance(expr, Held):
            return expr.of
        if isinstance(expr, Enclosed):
            return forms.Rounded(f"{float(expr.lower + expr.upper) / 2:#.4g}".rstrip("."), expr)
        return None

    def _operation(self, expr: Expr) -> Tex:
        if expr.is_Add:
            return self._added(expr)
        if expr.is_Mul or expr.is_Pow and is_below(expr.exp):
            return self._multiplied(expr)
        if expr.is_Pow or isinstance(expr, special.Power):
            return self._raise(*expr.args)
        if isinstance(expr, exp):
            if (short := self._superscript(expr)) is not None:
                return f"{EULER}^{{{short}}}", POWER
            return "\\exp" + bracketed(self(expr.args[0]), "[", "]"), POWER
        if isinstance(expr, events.Event):
            self.used["indicator"] = None
            return "\\mathbf{1}" + bracketed(operators.condition(self, expr), "[", "]"), ATOM
        return operators.function(self, expr)

    def _added(self, expr: Expr) -> Tex:
        terms = ordered(expr.args)
        if operators.is_whole_plate(terms):
            return self._plate_sum(terms[0], terms[-1])
        if (q := common_denominator(expr)) and not self.is_decimal(1 / q, True):
            return self.formula(forms.Frac(sympy.Add(*(q * term for term in expr.args)), q))
        return self._terms(terms)

    def _terms(self, terms: Sequence[Printable]) -> Tex:
        return self._sum([None if term is None else self.formula(term) for term in elided(terms, MOST_PRINTED)])

    def _superscript(self, power: Expr) -> str | None:
        """The exponent of e, if it is short enough to be raised."""
        short = self.small(power.args[0])
        is_flat = "/" not in short and "^" not in short
        return (
            short
            if width(short) < (WIDEST_EXPONENT if is_flat or not symbols(power) else WIDEST_STACKED_EXPONENT)
            else None
        )

    def is_decimal(self, value: Expr, coefficient: bool = False) -> bool:
        """A number that the user typed keeps its form, and one that was worked out follows the user's habit."""
        places = decimal_places(value)
        if places is None or abs(value) in self.fractions:
            return False
        if value in self.levels and not coefficient:
            return True
        if abs(value) in self.decimals:
            return not (coefficient and abs(value.p) == 1 and value.q <= 4)
        if self.prefers_fractions and value.q <= GREATEST_DENOMINATOR:
            return False
        if coefficient and (abs(value.p) == 1 or not self.decimals or value.q > 4 and value.q % 5):
            return False
        return places <= (8 if self.decimals else 4) and (
            bool(self.decimals) or value.q % 5 == 0 or abs(value) > SMALL_TERM
        )

    def number(self, value: Expr, as_fraction: bool = False) -> Tex:
        sign, size_ = "-" if value < 0 else "", abs(value)
        if digit_count(value) > min(self.longest, LONGEST_AS_DIGITS) and (found := as_power(size_)):
            return sign + self._raise(*found)[0], SUM if sign else POWER
        if value.q == 1 or not as_fraction and self.is_decimal(value):
            text = plain(size_, 60) if bits(value) < 400 else "9" * 400
            stripped = text.replace(".", "").strip("0")
            if len(text) - len(stripped) > 7 and len(stripped) < 16 and value:
                text = rounded_text(size_, len(stripped), scientific=True)
            elif len(text) > self.longest:
                text, self.rounded = rounded_text(size_, ROUNDED_DIGITS), True
            return sign + decimal_tex(text).removeprefix(
                f"1 {BREAK}\\times "
            ), SUM if sign else PRODUCT if "e" in text else ATOM
        if digit_count(value) > self.longest:
            self.rounded = True
            return sign + decimal_tex(rounded_text(size_, ROUNDED_DIGITS)), SUM if sign else PRODUCT
        is_small = max(size_.p, size_.q) <= SMALL_TERM and (self.prefers_fractions or size_.p == 1 or size_.q <= 4)
        if self._figures and not self._script and not is_small and size_ not in self.fractions:
            if (decimal_places(size_) or 99) <= self._figures:
                return self.formula(forms.Spelled(value, True))
            return self.formula(forms.Rounded(sign + rounded_text(size_, self._figures), value))
        if self._script or self._is_inline:
            return f"{sign}{size_.p}/{size_.q}", SUM if sign else QUOTIENT
        return (
            f"{sign}\\{'t' * (max(size_.p, size_.q) < 10 and not self._is_tall)}frac{{{size_.p}}}{{{size_.q}}}",
            SUM if sign else FRACTION,
        )

    def _sum(self, terms: Sequence[Tex | None]) -> Tex:
        parts: list[str] = []
        for term in terms:
            tex, level = term or ("\\dots", ATOM)
            tex = bracketed(tex) if level == LOOSE else tex
            parts.append(tex if not parts else f" {BREAK}- {tex[1:]}" if tex.startswith("-") else f" {BREAK}+ {tex}")
        return "".join(parts), SUM

    def _plate_sum(self, first: Expr, last: Expr) -> Tex:
        """x₁ + … + xₙ, over n if it is their average."""
        count = first.as_coeff_Mul()[0].q
        whole = self._sum([self.formula(count * first), None, self.formula(count * last)])
        return whole if count == 1 else self.fraction(whole, self.number(S(count)))

    def product(self, factors: Sequence[Printable | None]) -> str:
        texs = ["\\cdots" if factor is None else self(factor, PRODUCT) for factor in factors]
        return side_by_side(closed_off(texs), any(isinstance(factor, forms.Frac | forms.Filled) for factor in factors))

    def fraction(self, top: Tex, bottom: Tex) -> Tex:
        if top[1] == bottom[1] == FRACTION and min(width(top[0]), width(bottom[0])) > 25 and not self._script:
            return f"{top[0]} \\Big/ {bottom[0]}", QUOTIENT  # a fraction of long fractions would be tiny
        is_slashed = self._script or self._is_inline
        if is_slashed or max(width(top[0]), width(bottom[0])) > WIDEST_FRACTION:
            above, below = (
                tex if level >= least else bracketed(tex) for (tex, level), least in ((top, PRODUCT), (bottom, POWER))
            )
            return f"{above}/{below}" if is_slashed else f"{above} {BREAK}\\big/ {below}", QUOTIENT
        return f"\\frac{{{unbroken(top[0])}}}{{{unbroken(bottom[0])}}}", FRACTION

    def _raise(self, base: Printable, exponent: Printable) -> Tex:
        if exponent == -S.Half and isinstance(base, Mul) and base.as_numer_denom()[1] != 1:
            return self._raise(1 / base, S.Half)
        if (
            exponent is S.Half
            and isinstance(base, sympy.Symbol)
            and base.name in self.names.squared
            and base not in self._values
        ):
            return self.solid(base).removesuffix("^{2}"), ATOM
        if exponent is S.Half and width(inner := self.solid(base)) < WIDEST_FRACTION:
            return f"\\sqrt{{{inner}}}", POWER
        if isinstance(base, sympy.Add) and is_below(base) and isinstance(exponent, Expr) and exponent.is_even:
            base = -base
        tex = self(base, ATOM)
        tex = f"{{{tex}}}" if tex.endswith("'") else tex
        if isinstance(base, forms.Block) and exponent is S.NegativeOne:
            return f"{tex}^{{-1}}", POWER
        if isinstance(exponent, Rational) and _is_a_root(exponent) and abs(exponent) not in self.decimals:
            exponent = forms.Spelled(exponent, False)
        return f"{tex}^{{{self.small(exponent)}}}", POWER

    def _multiplied(self, expr: Expr) -> Tex:
        """Set a product as a fraction, followed by the factors that read better after it: (a/b) e^x."""
        number, rest = expr.as_coeff_Mul()
        factors = [factor for factor in Mul.make_args(rest) if factor is not S.One]
        roots = {one.exp: one.base for one in factors if one.is_Pow and symbols(one)}
        if number == 1 and len(factors) == 2 and roots.keys() == {S.Half, -S.Half}:
            return self._raise(forms.Frac(roots[S.Half], roots[-S.Half]), S.Half)
        factors = over_scales(factors) if abs(number) == 1 else factors
        number, factors = one_root(*sign_inside(number, factors))
        sign = "-" if number < 0 else ""
        above, below, after = self._placed(factors)
        above, below = self._with_coefficient(abs(number), above, below)
        if not below:
            return sign + self.product([*above, *after]), SUM if sign else PRODUCT
        tex, level = self._quotient(above, below)
        front = bracketed(tex) if after and level < PRODUCT else tex
        tex = side_by_side(closed_off([front, *(self(factor, PRODUCT) for factor in after)]))
        return sign + tex, SUM if sign else PRODUCT if after else level

    def _placed(self, factors: Sequence[Expr]) -> tuple[list[Form], list[Form], list[Expr]]:
        """Sort factors into those above the line, those below it, and those after the fraction."""
        above: list[Form] = []
        below: list[Form] = []
        after: list[Expr] = []
        for factor in factors if any(isinstance(f, Notation) for f in factors) else sorted(factors, key=rank):
            is_power = factor.is_Pow or isinstance(factor, special.Power)
            if is_power and is_below(factor.args[1]) and self.alias(factor) is None:
                below.append(forms.raised(factor.args[0], -factor.args[1]))
            elif _trails(factor):
                after.append(factor)
            else:
                above.append(factor)
        has_decay_below = any(isinstance(one, Expr) and one.has(exp) for one in forms.forms_in(below))
        for factor in [one for one in after if isinstance(one, exp) and below]:  # as in λˣ e^(-λ)/x!
            if has_decay_below or self._superscript(factor) is not None:
                above.append(after.pop(after.index(factor)))
        return above, sorted(below, key=_is_log), sorted(after, key=_is_log)

    def _with_coefficient(self, number: Expr, above: list[Form], below: list[Form]) -> tuple[list[Form], list[Form]]:
        """Put a positive coefficient above the line, below it, or its two terms on each side."""
        if number.q == 1 or self.is_decimal(number, True) or digit_count(number) > self.longest:
            return [number, *above] if number != 1 else above, below
        if number.p != 1 and number.q > 20 and (above or below) and 1 / number in self.decimals:
            return above, [1 / number, *below]
        return [S(number.p), *above] if number.p != 1 else above, [S(number.q), *below]


def _is_share(expr: Expr) -> bool:
    """Whether this is the last entry of a vector that sums to 1."""
    return expr.is_Add and symbols(expr) == {-term for term in expr.args if term is not S.One} and S.One in expr.args


def _is_a_root(exponent: Rational) -> bool:
    """Whether an exponent is a fraction even on a page of decimals."""
    return 1 < exponent.q <= SMALL_TERM and abs(exponent.p) <= 2 * SMALL_TERM


def _is_log(factor: Form) -> bool:
    return isinstance(factor, log | special.Log)


def _trails(factor: Expr) -> bool:
    """Whether a factor goes last: an exponential, an indicator, a sum or integral, or a log, as in a log 64."""
    if isinstance(factor, exp | events.Event) and symbols(factor) or isinstance(factor, Node) and factor.bound:
        return True
    return is_fold(factor) or _is_log(factor)


def _negated(form: Form) -> Form:
    return -form if isinstance(form, Expr) else forms.Minus(None, form)

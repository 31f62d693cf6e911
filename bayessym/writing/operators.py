"""How symbols, functions, conditions, integrals and products are set. `t` is the typesetter, for their parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sympy
from sympy import Expr, S, Symbol

from bayessym.algebra import events, special
from bayessym.algebra.loops import State
from bayessym.algebra.rows import Fold, RowSum
from bayessym.algebra.symbols import Column, Node, Statistic, in_order, symbols, unknowns
from bayessym.equations import Notation
from bayessym.model.variables import Plate, Variable, Vector
from bayessym.tree import forms
from bayessym.tree.forms import Defined, Entry, Form, StandIn
from bayessym.writing.brackets import (
    ATOM,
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
    elided,
)
from bayessym.writing.width import BREAK, unbroken

if TYPE_CHECKING:
    from bayessym.writing.typeset import Typesetter

MOST_ENTRIES = 30  # of an observed vector that are all printed
MOST_CONNECTED = 30  # events of a conjunction or a disjunction that are all printed
MOST_SIGNS = 4  # of a multiple integral or sum that are all printed
RELATIONS: dict[type[Expr], tuple[str, str]] = {
    events.Less: ("<", ">"),
    events.AtMost: ("\\le", "\\ge"),
    events.Equal: ("=", "="),
}
# Each function's sign, and its entry in the glossary if it needs one.
SIGNS: dict[type[Expr], tuple[str, str | None]] = {
    special.Phi: ("\\Phi", "Phi"),
    special.Probit: ("\\Phi^{-1}", "Phi"),
    special.Logistic: ("\\mathrm{logistic}", "logistic"),
    special.Gamma: ("\\Gamma", None),
    special.BetaFunction: ("\\mathrm{B}", "beta_function"),
    sympy.atan: ("\\arctan", None),
    sympy.zeta: ("\\zeta", "zeta"),
    **{getattr(sympy, name): (f"\\{name}", None) for name in ("sin", "cos", "tan")},
}


def applied(t: Typesetter, sign: str, *args: Printable) -> Tex:
    return sign + bracketed(f",{BREAK} ".join(t(arg) for arg in args)), ATOM


def symbol(t: Typesetter, x: Symbol) -> Tex:
    if isinstance(x, Statistic):
        name, of = t.names.tex(x.rows.columns[0].name), t.solid(x.of).replace(f"_{{{t.index}}}", "")
        t.used[x.which if x.which in ("mean", "scatter") else "extreme"] = None
        return {"mean": barred(of), "scatter": f"S_{{{of}}}"}.get(x.which, f"{{{name}}}_{{\\{x.which}}}"), ATOM
    if isinstance(x, forms.Parameter):
        return t.names.passing(x.name), ATOM
    if isinstance(x, Entry):
        return symbol(t, x.column)
    if isinstance(x, Column):
        return t.names.tex(x.name, t.index) if x.name else f"{t.letter_of(x)}_{{{t.index}}}", ATOM
    if isinstance(x, Defined):
        if x.name.endswith("_bar") and len(x.wishes) == 1:
            means = t.means.setdefault(x.name, {})  # those of different groups are told apart
            number, bar = means.setdefault(x.value, len(means) + 1), barred(t.names.tex(x.name.removesuffix("_bar")))
            return bar if x.name not in t.group_means else f"{bar}_{{({number})}}", ATOM
        letter = t.letter_of(x, *x.wishes)
        return applied(t, letter, *x.arguments) if x.arguments else (letter, ATOM)
    if isinstance(x, StandIn):
        return t.letter_of(x if x.subject is not None else x.name, x.name, *"uwsc"), ATOM
    if x.name.endswith("[]"):
        return t.names.tex(x.name[:-2], t.index), ATOM
    return "\\infty" if x == events.DIVERGES else t.names.tex(x.name), POWER if x.name in t.names.squared else ATOM


def barred(tex: str) -> str:
    return f"\\{'bar' if len(tex) == 1 or tex[1:].isalpha() else 'overline'}{{{tex}}}"


def compound(t: Typesetter, form: Form) -> Tex:
    """The forms of calculus, of tuples and of matrices."""
    match form:
        case forms.IntegralForm():
            return _integral(t, form), PRODUCT
        case forms.Repeated():
            return _repeated(t, form), PRODUCT
        case forms.Derivative():
            return _derivative(t, form)
        case forms.Equated(left, right):
            first, (second, is_rounded) = t(left), t.with_rounding(right)
            return f"{first} {chr(92) + 'approx' if is_rounded else '='} {second}", LOOSE
        case forms.Cases(branches):
            return cases(t, branches), ATOM
        case forms.Between(antiderivative, _, lower, upper):
            return f"\\Bigl[{t.solid(antiderivative)}\\Bigr]_{{{t.small(lower)}}}^{{{t.small(upper)}}}", POWER
        case forms.Ends(lower, upper):
            return bracketed(f"{t(lower)},{BREAK}\\ {t(upper)}", "[", "]"), ATOM
        case forms.Listed(items):
            return "(" + ", ".join(map(t.solid, items)) + ")", ATOM
        case forms.Estimate(x):
            return f"\\widehat{{{t.solid(x)}}}" if "^" in t.solid(x) else f"\\hat{{{t.solid(x)}}}", ATOM
    return _matrix_form(t, form)


def _derivative(t: Typesetter, form: forms.Derivative) -> Tex:
    """A named function of one argument takes primes."""
    match form:
        case forms.Derivative(Defined(arguments=[_]) as function, x, False):
            return applied(t, t.letter_of(function, *function.wishes) + "'", x)
        case forms.Derivative(forms.Derivative(Defined(arguments=[_]) as function, _, False), x, False):
            return applied(t, t.letter_of(function, *function.wishes) + "''", x)
    d = "\\partial " if form.partial else "\\mathrm{d}"
    return f"\\frac{{{d}}}{{{d}{t.solid(form.x)}}} {t(form.body, PRODUCT)}", PRODUCT


def _matrix_form(t: Typesetter, form: Form) -> Tex:
    match form:
        case forms.Array(rows):
            return matrix(t, rows), ATOM
        case forms.Block(wishes, _, is_declared):
            return t.names.tex(wishes[0]) if is_declared else t.letter_of(form, *wishes), ATOM
        case forms.Trace(inner):
            return applied(t, "\\mathrm{tr}", inner)
        case forms.Transposed(inner):
            return f"{t(inner, ATOM)}^{{\\mathrm{{T}}}}", POWER
        case forms.Determinant(inner):
            return f"\\lvert {t(inner)} \\rvert", ATOM
        case forms.JointNormal(mean, covariance, _):
            t.used["normal"] = None
            return applied(t, "\\mathcal{N}", mean, covariance)
    raise TypeError(f"a {type(form).__name__} has no LaTeX")


def matrix(t: Typesetter, rows: Sequence[Sequence[Form]]) -> str:
    """A long column is set as a transposed row."""
    with t.in_a_sentence():
        cells = [[t.solid(entry) for entry in row] for row in rows]
    if len(cells[0]) == 1 and len(cells) > 3:
        return "(" + f",{BREAK}\\ ".join(entry for (entry,) in cells) + ")^{\\mathrm{T}}"
    is_tall = len(cells) > 4 and len(cells) > len(cells[0])
    lines = zip(*cells, strict=True) if is_tall and len(cells) <= 10 else cells
    tex = "\\begin{pmatrix} " + " \\\\ ".join(" & ".join(line) for line in lines) + " \\end{pmatrix}"
    return tex + "^{\\mathrm{T}}" * (is_tall and len(cells) <= 10)


def function(t: Typesetter, expr: Expr) -> Tex:
    """A symbol, or any operation but arithmetic. One that has no sign is set by its definition, or else by its name."""
    if isinstance(expr, Symbol):
        return symbol(t, expr)
    if found := _special_function(t, expr) or _piecewise(t, expr) or _big_operator(t, expr):
        return found
    if isinstance(expr, State):
        return t.formula(Symbol(expr.name))
    if isinstance(expr, sympy.Indexed | Notation):
        return sympy.latex(expr), ATOM
    if isinstance(expr, Node) and (definition := expr.definition()) is not None:
        return t.formula(definition)
    return applied(t, f"\\mathrm{{{type(expr).__name__}}}", *expr.args)


def _special_function(t: Typesetter, expr: Expr) -> Tex | None:
    args = expr.args
    if type(expr) in SIGNS:
        sign, entry = SIGNS[type(expr)]
        t.used.update({entry: None} if entry else {})
        return applied(t, sign, *args)
    if isinstance(expr, sympy.log | special.Log):
        inner = t(args[0], ATOM)
        return "\\log" + ("" if inner.startswith(("(", "\\big")) else " ") + inner, PRODUCT
    if isinstance(expr, special.Factorial):
        return t(args[0], ATOM) + "!", POWER
    if isinstance(expr, special.Choose | special.SignedChoose | sympy.binomial):
        return f"\\binom{{{t.solid(args[0])}}}{{{t.solid(args[1])}}}", ATOM
    if isinstance(expr, special.BetaI):
        t.used["incomplete_beta"] = None
        return applied(t, f"I_{{{t.small(args[2])}}}", *args[:2])
    if isinstance(expr, special.StudentCdf):
        t.used["student"] = None
        return applied(t, f"T_{{{t.small(args[0])}}}", args[1])
    if isinstance(expr, special.GammaP | special.GammaQ):
        t.used["incomplete_gamma"] = None
        lower = applied(t, f"G_{{{t.small(args[0])}}}", args[1])
        return lower if isinstance(expr, special.GammaP) else (f"1 - {lower[0]}", SUM)
    if isinstance(expr, special.Polygamma):
        t.used["digamma"] = None
        return applied(t, "\\psi" if args[0] is S.Zero else f"\\psi^{{({args[0]})}}", args[1])
    return None


def _piecewise(t: Typesetter, expr: Expr) -> Tex | None:
    if isinstance(expr, events.Absolute | sympy.Abs | sympy.floor):
        left, right = ("\\lfloor ", " \\rfloor") if isinstance(expr, sympy.floor) else ("\\lvert ", " \\rvert")
        return left + t(expr.args[-1]) + right, ATOM
    if isinstance(expr, events.Larger | events.Smaller):
        sign, operands = "\\max" if isinstance(expr, events.Larger) else "\\min", _operands(expr)
        if is_whole_plate(operands):
            return applied(t, sign, operands[0], Raw("\\dots"), operands[-1])
        return applied(t, sign, *operands)
    if isinstance(expr, events.If | events.Pick):
        return cases(t, _branches(expr)), ATOM
    if isinstance(expr, events.Dirac):
        t.used["dirac"] = None
        return applied(t, "\\delta", *expr.args)
    return None


def _big_operator(t: Typesetter, expr: Expr) -> Tex | None:
    if isinstance(expr, special.DefiniteIntegral):
        return _integral(t, forms.IntegralForm(expr.integrand, expr.over)), SUM
    if isinstance(expr, Fold):
        return _repeated(t, forms.Repeated(expr.body, expr.rows, isinstance(expr, RowSum))), PRODUCT
    if isinstance(expr, sympy.Sum | sympy.Product | sympy.Integral):  # the general equations are in plain SymPy
        (x, lower, upper), body = map(t.small, expr.limits[0]), t(expr.function, PRODUCT)
        if isinstance(expr, sympy.Integral):
            return f"\\int_{{{lower}}}^{{{upper}}}\\! {body}\\,\\mathrm{{d}}{x}", SUM
        return f"\\{'sum' if isinstance(expr, sympy.Sum) else 'prod'}_{{{x}={lower}}}^{{{upper}}} {body}", PRODUCT
    return None


def is_whole_plate(exprs: Sequence[Expr]) -> bool:
    """Whether some expressions are alike, but for holding each element of a plate in turn."""
    plates = [x.part_of for x in in_order(unknowns(exprs[0])) if isinstance(x, Variable)]
    for plate in (one for one in plates if isinstance(one, Plate) and one.length == len(exprs) > 3):
        if all(expr == exprs[0].xreplace({plate.entry(0): plate.entry(j)}) for j, expr in enumerate(exprs)):
            return True
    return False


def _operands(expr: Expr) -> list[Expr]:
    return [item for arg in expr.args[1:] for item in (_operands(arg) if type(arg) is type(expr) else [arg])]


def _branches(expr: Expr) -> list[tuple[Expr, Expr | None]]:
    if isinstance(expr, events.Pick):
        return [(value, events.Equal(expr.args[0], key)) for key, value in expr.table.items()]
    rest = _branches(expr.args[2]) if type(expr.args[2]) is events.If else [(expr.args[2], None)]
    return [(expr.args[1], expr.args[0]), *rest]


def cases(t: Typesetter, branches: Sequence[tuple[Printable, Expr | None]]) -> str:
    """A branch with no event holds otherwise."""
    rows = [
        f"{t.solid(value)} & {t.word('otherwise') if event is None else unbroken(condition(t, event))}"
        for value, event in branches
    ]
    return "\\begin{cases} " + " \\\\ ".join(rows) + " \\end{cases}"


def condition(t: Typesetter, event: Expr) -> str:
    """An event as a statement, with the random side on the left."""
    if (alias := t.alias(event)) is not None:
        return alias
    if type(event) in RELATIONS:
        return _equal_lists(t, event) or _comparison(t, event)
    if isinstance(event, events.Not):
        return _negation(t, event)
    if isinstance(event, events.Whole):
        return f"{t(event.args[0])} \\in \\mathbf{{Z}}"
    if isinstance(event, events.Connective):
        return _connected(t, event)
    return t.word("always" if event is S.One else "never") if event.is_Integer else f"{t(event)} = 1"


def _equal_lists(t: Typesetter, event: Expr) -> str | None:
    """x = (3, 1, 4), for a vector that is observed as a whole."""
    sides = [side for side in event.args if isinstance(side, Column)]
    if not isinstance(event, events.Equal) or len(sides) < 2:
        return None
    subject, values = sorted(sides, key=lambda side: side.numeric or not side.name)
    if isinstance(values, Vector):
        return None
    left, right = (
        f"({t.listing([one.entry(j) for j in range(one.length)], t.most(MOST_ENTRIES))})" for one in (subject, values)
    )
    return f"{t.names.tex(subject.name) if isinstance(subject, Vector) else left} = {right}"


def _comparison(t: Typesetter, event: Expr) -> str:
    left, right = event.args
    if isinstance(event, events.Less) and right == events.DIVERGES:
        return f"{t(left, SUM)} {BREAK}< \\infty"
    flip = not unknowns(left) and bool(unknowns(right)) or not symbols(left) and bool(symbols(right))
    if unknowns(left) and unknowns(right) and not isinstance(event, events.Equal):
        flip = isinstance(left, StandIn) or t.prefers_greater and not isinstance(right, StandIn)
    a, b = (right, left) if flip else (left, right)
    return f"{t(a, SUM)} {BREAK}{RELATIONS[type(event)][flip]} {t(b, SUM)}"


def _negation(t: Typesetter, event: events.Not) -> str:
    if (same := forms.as_equation(event)) is not event:
        return condition(t, same)
    (opposite,) = event.args
    if t.alias(opposite):
        t.used["complement"] = None
        return f"\\overline{{{t.aliases[opposite]}}}"
    inner = condition(t, opposite)
    if isinstance(opposite, events.Equal):
        return inner.replace(f"{BREAK}=", f"{BREAK}\\ne", 1)
    return "\\neg" + bracketed(inner)


def _connected(t: Typesetter, event: events.Connective) -> str:
    """A conjunction takes commas, with a < x and x < b as a < x < b."""
    if isinstance(event, events.All) and (found := _between(event)) is not None:
        first, second = found
        signs = [RELATIONS[type(e)][0] for e in found]
        between = f"{t(first.args[0])} {signs[0]} {t(first.args[1])} {BREAK}{signs[1]} {t(second.args[1])}"
        rest = [one for one in event.args if one not in found]
        return f"{between},{BREAK}\\ {_member(t, events.All(*rest))}" if rest else between
    kept = [event.args[0], None, event.args[-1]] if is_whole_plate(event.args) else elided(event.args, MOST_CONNECTED)
    shown = [
        "\\dots" if e is None else bracketed(condition(t, e)) if isinstance(e, events.Connective) else condition(t, e)
        for e in kept
    ]
    return (f",{BREAK}\\ " if isinstance(event, events.All) else f"\\ {BREAK}{t.word('or')}\\ ").join(shown)


def stated(t: Typesetter, form: forms.Filled) -> str:
    """A formula with its parts filled in, and as a statement if it is an event."""
    if not isinstance(form.form, events.Event):
        return t(form)
    with t.filling(form.values):
        return condition(t, form.form)


def _between(event: Expr) -> tuple[Expr, Expr] | None:
    """Two of the conjuncts of an event that make a < x < b."""
    orders = [one for one in event.args if isinstance(one, events.Less | events.AtMost)]
    pairs = ((first, second) for first in orders for second in orders if first.args[1] == second.args[0])
    return next((pair for pair in pairs if symbols(pair[0].args[1])), None) if len(orders) <= SHOWN else None


def _member(t: Typesetter, event: Expr) -> str:
    return bracketed(condition(t, event)) if isinstance(event, events.Some) else condition(t, event)


def _repeated(t: Typesetter, form: forms.Repeated) -> str:
    """A sum or a product over draws, with its limits."""
    with t.spelling_out(()):
        body = t(form.body, QUOTIENT)
    sign = "\\sum" if form.is_sum else "\\prod"
    kind, indices = form.among.kind, form.among.indices
    if indices and not kind and indices[-1] - indices[0] == len(indices) - 1:
        return f"{sign}_{{{t.index}={indices[0]}}}^{{{indices[-1]}}} {body}"
    if indices or kind:
        members = f"{t.index} \\in \\{{{unbroken(t.listing([*map(S, indices)]))}\\}}" if indices else ""
        below = ",\\ ".join(filter(None, [members, kind and t.word(kind)]))
        return f"{sign}_{{{below}}} {body}"
    if t.is_small:
        return f"{sign}_{{{t.index}}} {body}"
    return f"{sign}_{{{t.index}=1}}^{{{t.small(form.rows.size)}}} {body}"


def _integral(t: Typesetter, form: forms.IntegralForm) -> str:
    """An integral or a sum over unknowns, with its limits."""
    with t.spelling_out(t.named_functions(form.over)):
        body = t(form.body, QUOTIENT)
    if len(form.over) > MOST_SIGNS:
        shown = t.listing(form.over, MOST_SIGNS)
        if all(x.discrete for x in form.over):
            return f"\\sum_{{{unbroken(shown)}}} {body}"
        first, last = (f"\\mathrm{{d}}{t(x)}" for x in (form.over[0], form.over[-1]))
        return f"\\int \\cdots \\int {body}\\,{BREAK}{first} \\cdots {last}"
    if len(form.over) > 1 and not form.limits and all(x.values is not None or x.count == 2 for x in form.over):
        return f"\\sum_{{{unbroken(t.listing(form.over))}}} {body}"
    signs, closing = "", ""
    for x in form.over:
        lower, upper = (t.small(end) for end in form.ends(x))
        if not x.discrete:
            signs, closing = f"{signs}\\int_{{{lower}}}^{{{upper}}}\\!", f"\\,\\mathrm{{d}}{t(x)}{closing}"
        elif x.values is not None or x.count == 2 and x not in (form.limits or {}):
            signs += f"\\sum_{{{t(x)}}}"
        else:
            signs += f"\\sum_{{{t(x)}={lower}}}^{{{upper}}}"
    return f"{signs} {'' if form.body is S.One and closing else body}{closing}"

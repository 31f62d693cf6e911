"""The questions of a model in letters, and their answers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import sympy
from sympy import Expr, MatrixSymbol, S, sqrt
from sympy.core.relational import Relational

from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.language.nodes import Node
from bayessym.letters import named_laws as laws
from bayessym.letters.matrix_algebra import (
    Diagonal,
    as_matrix,
    determinant,
    entry,
    is_matrix,
    replaced,
    trace,
    worked_out,
)
from bayessym.letters.matrix_model import MATRIX, SCALAR, VECTOR, Affine, Random
from bayessym.letters.matrix_queries import cross_covariance, joint_law, law_of, share_variance, variable_of
from bayessym.letters.matrix_reader import MatrixSource, value_given
from bayessym.letters.matrix_values import MatrixEvaluator, shape_text
from bayessym.letters.named_laws import Moment, Named
from bayessym.letters.updates import IN_NUMBERS, Step, Update
from bayessym.posterior.queries import QUERIES

MOST_WORKED = 20  # rows of a result that is written out once it holds no letters of matrices


@dataclass
class Found:
    """What became of one question. `value` is a density if there is a `law`, and holds the letters of the working."""

    value: Expr | None = None
    law: Named | None = None
    about: Sequence[Expr] = ()
    refusal: Refusal | None = None
    conditions: list[Relational] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    @property
    def result(self) -> Expr:
        """The `value`, which only a refused question lacks."""
        if self.value is None:
            raise self.refusal or TypeError("the question has not been answered")
        return self.value


@dataclass
class Solver:
    """Keeps each update, so that questions share them and their letters."""

    source: MatrixSource
    definitions: dict[Expr, Expr] = field(default_factory=dict)
    _updates: dict[Hashable, Update] = field(default_factory=dict)

    def update(self, is_prior: bool, more: Mapping[Random, Expr]) -> Update:
        model, key = self.source.value.model, (is_prior, frozenset(more.items()))
        if key not in self._updates:
            if not is_prior and not more.keys().isdisjoint(model.given):
                raise OutOfReach("this condition is on a variable that is already given")
            samples, held = ([], dict(more)) if is_prior else (model.samples, {**model.given, **more})
            self._updates[key] = Update(model, samples, held, self.definitions)
        return self._updates[key]

    def uses(self, expr: Expr, letter: Expr) -> bool:
        """Whether an expression holds a letter, itself or through others."""
        return any(
            expr.has(x) and (x == letter or self.uses(meaning, letter)) for x, meaning in self.definitions.items()
        )

    def spelled(self, expr: Expr) -> Expr:
        """Put in the meaning of each letter that the working has brought in."""
        for letter in reversed(self.definitions):
            expr = replaced(expr, {letter: self.definitions[letter]}, self.source.value.model.symmetric)
        sizes = [size for node in sympy.preorder_traversal(expr) if is_matrix(node) for size in node.shape]
        if expr.has(MatrixSymbol) or not all(S(size).is_Integer and size <= MOST_WORKED for size in sizes):
            return expr
        try:
            return worked_out(expr, {})
        except ZeroDivisionError:
            raise Refusal("the result is undefined: it inverts a singular matrix", "undefined") from None

    def find(self, node: Node, text: str, file: str, is_prior: bool = False) -> Found:
        """`text` is what the positions of the node refer to."""
        own, found = self.source.value, Found()
        value = _Asking(
            replace(own.plain, text=text, file=file), own.model, own.scope, [], found, is_prior, solver=self
        )
        try:
            if self.source.refusal:
                raise self.source.refusal
            with value.plain.at(node):
                value.answer(node)
            needs = (*own.model.conditions, *(c for update in found.updates for c in update.conditions), *value.needs)
            found.conditions = [c for c in dict.fromkeys(map(self.spelled, needs)) if c is not S.true]
            if S.false in found.conditions:
                raise OutOfReach("a condition that the formula in letters needs does not hold here")
        except Refusal as refusal:
            return Found(refusal=refusal)
        return found


@dataclass
class _Asking(MatrixEvaluator):
    """Also knows the queries."""

    solver: Solver = field(kw_only=True)
    found: Found = field(default_factory=Found)
    is_prior: bool = False
    evidences: set[Expr] = field(default_factory=set)

    def answer(self, node: Node) -> None:
        name, arguments, condition = node.children if node.data == "call" else ("", None, None)
        nodes = arguments.children if arguments else []
        if name == "prior" and len(nodes) == 1 and not condition:
            self.is_prior = True
            self.answer(nodes[0])
        elif name in ("posterior", "pmf") and nodes:
            self._whole_law(self._update(condition), [self(one) for one in nodes], name == "pmf")
        elif (value := self(node)).loads or self._is_random(value.constant):
            raise InputError("this is random, so ask something about it, such as its mean or its posterior")
        else:
            self.found.value = value.constant

    def _is_random(self, expr: Expr) -> bool:
        held = {x.symbol for update in self.found.updates for x in update.held}
        return any(map(expr.has, self.model.variables.keys() - held))

    def _is_own(self, call: Node) -> bool:
        return super()._is_own(call) or call.children[0] in (*QUERIES, "prior")

    def _update(self, condition: Node | None) -> Update:
        held = [value_given(self, node) for node in (condition.children if condition else ())]
        if len(dict(held)) < len(held):
            raise OutOfReach("this condition gives one variable two values")
        update = self.solver.update(self.is_prior, dict(held))
        self.found.updates += [] if update in self.found.updates else [update]
        return update

    def _law(self, update: Update, value: Affine) -> Named:
        return law_of(update, value, self.found.steps)

    def _whole_law(self, update: Update, values: list[Affine], is_table: bool) -> None:
        found, symmetric, variables = self.found, self.model.symmetric, self.model.variables
        if len(values) == 1:
            x, found.law = variable_of(variables, values[0]), self._law(update, values[0])
            if values[0].index is not None and isinstance(found.law, laws.Dirichlet):
                raise OutOfReach(f"the law of one share is not written in letters{IN_NUMBERS}")
            found.about = [x.symbol if x and values[0].index is None else self._stand_in(values[0])]
            found.value = self._density_at(found.law, found.about[0], x is None)
        else:
            value, *others = sorted(values, key=lambda one: not one.loads)
            x, scale = variable_of(variables, value), variable_of(variables, others[0])
            if len(others) > 1 or x is None or scale is None or scale.mean or scale.parent:
                raise OutOfReach(f"in letters, a joint law is that of a normal vector and its own scale{IN_NUMBERS}")
            found.law, normal = joint_law(update, value, scale)
            found.about = [x.symbol, scale.symbol]
            found.value = normal.density(x.symbol, symmetric) * update.law(scale).density(scale.symbol, symmetric)
        if is_table and not isinstance(found.law, laws.Categorical):
            raise InputError("this is continuous, so it has no table; ask for posterior(…) or pdf(…, at)")

    def _density_at(self, law: Named, at: Expr, is_function: bool) -> Expr:
        """A linear function of normal vectors has a density only if it has full rank."""
        if is_function:
            *_, spread = law.given.values()
            self.needs.append((determinant(spread) if is_matrix(spread) else spread) > 0)
        return law.density(at, self.model.symmetric)

    def _stand_in(self, value: Affine) -> Expr:
        name = next(name for name in ("x", "z", "u", "x_value") if name not in self.model.names)
        is_number = value.rank == SCALAR or value.index is not None
        return sympy.Symbol(name, real=True) if is_number else MatrixSymbol(name, *value.matrix.shape)

    def logarithm(self, value: Expr) -> Expr:
        if value not in self.evidences:
            return super().logarithm(value)
        pairs = (factor.as_base_exp() for factor in sympy.Mul.make_args(value))  # every base is positive
        powers = ((base.as_base_exp(), exponent) for base, exponent in pairs)
        return sympy.Add(*(exponent * inner * sympy.log(base) for (base, inner), exponent in powers))

    def _call(self, name: str, arguments: Node | None, condition: Node | None) -> Affine:
        nodes = arguments.children if arguments else []
        if name == "prior" and len(nodes) == 1 and not condition:
            return replace(self, is_prior=True)(nodes[0])
        rules: dict[str, tuple[Callable[..., Affine], int]] = {  # each with its number of arguments
            "mean": (self._mean, 1),
            "E": (self._mean, 1),
            "mode": (self._peak, 1),
            "map": (self._best, 1),
            "var": (self._variance, 1),
            "sd": (self._deviation, 1),
            "cov": (self._covariance, 2),
            "pdf": (self._density, 2),
            "P": (self._chance, 1),
            "evidence": (self._evidence, 0),
        }
        if name not in rules:
            return super()._call(name, arguments, condition)
        rule, count = rules[name]
        if len(nodes) != count:
            raise InputError(f"{name} takes {count} arguments here")
        return rule(self._update(condition), *nodes)

    def _moment(self, moment: Moment, what: str) -> Expr:
        value, margin = moment
        if (exists := self.solver.spelled(margin) > 0) is S.false:
            raise Refusal(f"{what} does not exist: the integral that defines it diverges", "moment")
        self.needs.append(exists)
        return value

    def _mean(self, update: Update, node: Node) -> Affine:
        value = self(node)
        law = self._law(update, value)
        mean = self._moment(law.expectation(), f"the mean of {self.plain.written(node)}")
        mean = entry(mean, value.index) if value.index is not None and is_matrix(mean) else mean
        return Affine(value.rank if is_matrix(mean) else SCALAR, mean)

    def _peak(self, update: Update, node: Node) -> Affine:
        peak = self._law(update, self(node)).peak()
        return Affine(VECTOR if is_matrix(peak) else SCALAR, peak)

    def _best(self, update: Update, node: Node) -> Affine:
        if not isinstance(self._law(update, self(node)), laws.MvNormal | laws.Normal) or len(update.laws) > 1:
            raise OutOfReach(f"beside a random scale, map is not written in letters; ask for the mode{IN_NUMBERS}")
        return self._peak(update, node)

    def _spread(self, update: Update, node: Node) -> Expr:
        law = self._law(update, value := self(node))
        if isinstance(law, laws.Dirichlet) and value.index is not None:
            return share_variance(law, value.index)
        return self._moment(law.covariance(), f"the variance of {self.plain.written(node)}")

    def _variance(self, update: Update, node: Node) -> Affine:
        """As in numbers, that of a vector is the list of the variances of its entries."""
        spread = self._spread(update, node)
        return Affine(VECTOR, Diagonal(spread)) if is_matrix(spread) else Affine(SCALAR, spread)

    def _deviation(self, update: Update, node: Node) -> Affine:
        if is_matrix(spread := self._spread(update, node)):
            raise OutOfReach("in letters, ask for the sd of one entry, or for cov(x, x)")
        return Affine(SCALAR, sqrt(spread))

    def _covariance(self, update: Update, *nodes: Node) -> Affine:
        a, b = map(self, nodes)
        if (a.formula, a.index) == (b.formula, b.index):
            spread = self._spread(update, nodes[0])
            return Affine(MATRIX if is_matrix(spread) else SCALAR, spread)
        if a.formula == b.formula and a.index is not None and b.index is not None:
            whole = self._moment(self._law(update, replace(a, index=None)).covariance(), "this covariance")
            return Affine(SCALAR, entry(as_matrix(whole), a.index, b.index))
        if a.index is not None or b.index is not None or a.rank != b.rank or not (a.loads and b.loads):
            raise OutOfReach(f"in letters, a covariance is that of two random vectors or two numbers{IN_NUMBERS}")
        cross = cross_covariance(update, a, b)
        return Affine(SCALAR, trace(cross)) if a.rank == SCALAR else Affine(MATRIX, cross)

    def _density(self, update: Update, node: Node, point: Node) -> Affine:
        value, at = self(node), self.known(point)
        law, wanted = self._law(update, value), "a number" if value.index is not None else shape_text(value)
        if shape_text(at) != wanted or self._is_random(at.constant):
            raise InputError(f"the point of this density must be known, and {wanted}")
        if not isinstance(law, laws.MvNormal | laws.MvStudentT | laws.Normal | laws.StudentT):
            raise OutOfReach("in letters, pdf is for normal and Student variables; ask for posterior(…)")
        return Affine(SCALAR, self._density_at(law, at.constant, variable_of(self.model.variables, value) is None))

    def _chance(self, update: Update, node: Node) -> Affine:
        is_equation = node.data == "compare" and len(node.children) == 3 and not node.children[1].children
        law = self._law(update, self.whole(node.children[0])) if is_equation else None
        if not isinstance(law, laws.Categorical):
            raise OutOfReach(f"in letters, P is for one value of a categorical variable{IN_NUMBERS}")
        at = self.known(node.children[2], SCALAR, "a category").constant
        self.needs += [at >= 1, at <= law.p.rows, sympy.Eq(at, sympy.floor(at))]
        return Affine(SCALAR, entry(law.p, at))

    def _evidence(self, update: Update) -> Affine:
        if any(at == x.symbol for x, at in update.held.items()):
            raise OutOfReach("in letters, the evidence is not written as a function of a variable")
        self.evidences.add(value := update.evidence())
        self.found.steps.append(Step("evidence", parts=update.factors))
        return Affine(SCALAR, value)

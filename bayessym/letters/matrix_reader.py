"""Reading the statements of a model whose vectors and matrices are letters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import sympy
from lark import Token
from sympy import Expr, Identity, ImmutableMatrix, MatrixExpr, MatrixSymbol, OneMatrix, S, Symbol, ZeroMatrix
from sympy.core.relational import Relational

from bayessym.distributions import FAMILIES, continuous
from bayessym.distributions.base import Distribution
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.language.datafiles import DataFiles
from bayessym.language.expressions import Evaluator, unquoted
from bayessym.language.nodes import Node
from bayessym.language.parser import parse
from bayessym.language.spelling import squares
from bayessym.language.values import Value
from bayessym.letters import named_laws as laws
from bayessym.letters.definiteness import definite_if
from bayessym.letters.matrix_algebra import as_matrix, entry, inverse, minus, times, total, trace, transposed
from bayessym.letters.matrix_model import MATRIX, SCALAR, VECTOR, Affine, MatrixModel, Random, Sample
from bayessym.letters.matrix_values import MAKERS, MatrixEvaluator, from_plain, shape_text, size_of, spread
from bayessym.letters.updates import IN_NUMBERS
from bayessym.model.variables import symbol, with_numbers

SHAPES = {"vector": 1, "matrix": 2, "covariance": 1}  # how many sizes each kind takes
EVERY = Symbol("k", integer=True)  # in a condition, it runs over the entries of a vector


def _called(node: Node | None) -> str:
    return str(node.children[0]) if isinstance(node, Node) and node.data == "call" else ""


def _names(node: Node) -> set[str]:
    return {str(one.children[0]) for one in node.of_rule("name")}


def is_in_letters(statements: Sequence[Node], settings: Mapping[str, Value]) -> bool:
    """Whether a model has a matrix in letters, a size in letters, or unlisted draws of a vector or a category."""
    free: set[str] = set()
    drawn: dict[str, Node] = {}
    for statement in statements:
        first, last = statement.children[0], statement.children[-1] if len(statement.children) > 1 else None
        sizes = [call for call in statement.of_rule("call") if call.children[0] in MAKERS]
        if statement.data == "symbol":
            if _called(statement.children[-2]).lower() in SHAPES:
                return True
            free |= set() if last is not None else set(map(str, statement.children[:-2])) - settings.keys()
        elif statement.data == "random":
            drawn[str(first)] = statement.children[2]
        elif statement.data == "data" and _called(last) == "sample" and first.data == "name":
            law = drawn.get(first.token)
            has_shares = law is not None and any(_called(drawn.get(name)) == "Dirichlet" for name in _names(law))
            if _called(law) == "MvNormal" or _called(law) == "Categorical" and has_shares:
                return True
        if any(free & _names(node) for node in sizes):
            return True
    return False


@dataclass
class MatrixSource:
    """A model in letters as it was read. If it is out of reach, `refusal` answers each of its questions."""

    value: MatrixEvaluator
    title: str | None = None
    notes: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # the statements of the model, as they were written
    kinds: dict[Expr, str] = field(default_factory=dict)  # of the symbols
    asked: list[Node] = field(default_factory=list)
    refusal: Refusal | None = None


def read_in_letters(text: str, file: str, folder: Path, settings: Mapping[str, Value]) -> MatrixSource | None:
    """Return None if the model is not one in letters."""
    statements, written = parse(text, file)
    if not is_in_letters(statements, settings):
        return None
    plain = Evaluator(file, {}, DataFiles(folder), written, squares=squares(text))
    model = MatrixModel()
    model.names = {str(t) for one in statements for t in one.scan_values(lambda v: getattr(v, "type", "") == "NAME")}
    source = MatrixSource(MatrixEvaluator(plain, model, {}, model.conditions))
    reader = _MatrixReader(source, dict(settings))
    for statement in statements:
        with plain.at(statement):
            if statement.data == "ask":
                source.asked.append(statement)
            elif statement.data in ("prose", "wording"):
                reader.prose(statement.token, cast(Token, statement.children[1]))
            elif statement.data != "plot":
                source.lines.append(plain.written(statement))
                reader.run(statement)
    if reader.settings and not source.refusal:
        raise InputError(f"the model has no symbol or constant {next(iter(reader.settings))} to set")
    return source


def value_given(value: MatrixEvaluator, node: Node) -> tuple[Random, Expr]:
    """Read `x = value`, or a bare `x`, which holds a variable at its own letter."""
    is_equation = node.data == "compare" and len(node.children) == 3 and not node.children[1].children
    left = node.children[0] if is_equation else node
    x = value.model.variables.get(value.whole(left).formula) if left.data == "name" else None
    if x is None or x.parent or x.mean is None and x.rank == VECTOR:
        raise OutOfReach(f"in letters, a condition gives a value to a normal vector or to its scale{IN_NUMBERS}")
    at = value.known(node.children[2]) if is_equation else Affine(x.rank, x.symbol)
    if shape_text(at) != shape_text(Affine(x.rank, x.symbol)):
        raise InputError(f"{x.name} is {shape_text(Affine(x.rank, x.symbol))}, but this value is {shape_text(at)}")
    if is_equation and any(map(at.constant.has, value.model.variables)):
        raise OutOfReach(f"in letters, {x.name} can only be given a known value{IN_NUMBERS}")
    if x.mean is None:
        value.needs += definite_if(at.matrix, value.model.definite, x.name) if x.rank else [at.constant > 0]
    return x, at.constant


class _MatrixReader:
    """Has one method for each kind of statement, which takes that statement's parts."""

    def __init__(self, source: MatrixSource, settings: dict[str, Value]) -> None:
        self.source, self.settings = source, settings
        self.value, self.plain, self.model = source.value, source.value.plain, source.value.model

    def run(self, statement: Node) -> None:
        try:
            if not self.source.refusal:
                getattr(self, statement.data, self.choose)(*statement.children)
        except OutOfReach as refusal:
            self.source.refusal = OutOfReach(f"line {statement.meta.line}: {refusal.message}")
        if S.false in self.model.conditions:
            raise InputError("a value on this line is outside its range")

    def choose(self, *_: object) -> None:
        raise OutOfReach(f"this statement cannot stand beside matrices in letters{IN_NUMBERS}")

    def prose(self, word: Token, text: Token) -> None:
        if word.lower() == "title":
            self.source.title = unquoted(text)
        elif word.lower() == "note":
            self.source.notes.append(unquoted(text))

    def _fresh(self, token: Token) -> str:
        if token in self.value.scope or token in self.plain.scope:
            raise InputError(f"{token} is already defined; choose another name", self.plain.place(token))
        return str(token)

    def symbol(self, *children: Any) -> None:
        *names, kind, node = children
        word = str(kind.children[0]).lower() if kind.data in ("name", "call") else ""
        for name in map(self._fresh, names):
            given = self.settings.pop(name) if name in self.settings else node and self.plain(node)
            if kind.data == "name" and word not in SHAPES:
                self.plain.scope[name] = made = with_numbers(symbol(name, word, cast("Expr | None", given)))
            else:
                self.value.scope[name] = self._matrix_symbol(name, word, kind, given)
                made = self.value.scope[name].constant
            self.source.kinds |= {made: word} if given is None else {}

    def _matrix_symbol(self, name: str, word: str, kind: Node, given: Value | None) -> Affine:
        nodes = kind.children[1].children if kind.data == "call" and kind.children[1] else []
        if len(nodes) != SHAPES.get(word):
            raise InputError("a matrix in letters is a vector(n), a matrix(n, m) or a covariance(n)")
        rows, *more = (size_of(self.value(node)) for node in nodes)
        rank, width = (VECTOR, S.One) if word == "vector" else (MATRIX, more[0] if more else rows)
        letter = Affine(rank, matrix := MatrixSymbol(name, rows, width))
        value = letter if given is None else from_plain(given)
        if shape_text(value) != shape_text(letter):
            raise InputError(f"{name} is declared {shape_text(letter)}, but its value is {shape_text(value)}")
        if word == "covariance" and given is None:
            self._note_definite(matrix)
        elif word == "covariance":
            self._require_definite(value.matrix, name)
        return value

    def _note_definite(self, matrix: MatrixSymbol) -> None:
        self.model.definite.add(matrix)
        self.model.symmetric.add(matrix)

    def _require_definite(self, matrix: MatrixExpr, name: str) -> MatrixExpr:
        self.model.conditions += definite_if(matrix, self.model.definite, name)
        return matrix

    def _require(self, condition: Relational, words: str) -> None:
        if condition is S.false:
            raise InputError(words)
        self.model.conditions.append(condition)

    def assume(self, *nodes: Node) -> None:
        """An answer in letters rests on no assumption, and lists its own conditions."""
        for node in filter(self.value.is_plain, nodes):
            self.plain.condition(node)

    def define(self, token: Token, index: Node | None, node: Node, loop: Node | None) -> None:
        if index is not None or loop is not None:
            self.choose()
        if (name := self._fresh(token)) in self.settings:
            self.plain.scope[name] = self.settings.pop(name)
        elif self.value.is_plain(node):
            self.plain.scope[name] = self.plain(node)
        else:
            self.value.scope[name] = self.value(node)

    # Random variables.

    def random(self, token: Token, index: Node | None, node: Node, loop: Node | None) -> None:
        name, family = self._fresh(token), _called(node)
        if family not in FAMILIES:
            raise InputError("after ~ comes a distribution, such as MvNormal(m, S)", self.plain.place(node))
        size = None if index is None or loop is not None else size_of(self.value(index))
        make = getattr(self, f"_{family.lower()}", None)
        if loop is not None or make is None or size is not None and family not in ("Normal", "Flat"):
            raise OutOfReach(f"this use of {family} has no rule for matrices in letters{IN_NUMBERS}")
        with self.plain.at(node):
            x = make(name, node, size)
        hidden = [x.mean.formula] if x.mean else x.law.given.values() if x.law else []
        parents = {x.parent.symbol} if x.parent else set() if x.mean is None else {y.symbol for y in x.mean.loads}
        if any(one.has(y) for one in hidden for y in self.model.variables.keys() - parents) or (
            x.mean and any(y.mean is None for y in x.mean.loads)
        ):
            raise OutOfReach(f"in letters, {name} cannot depend on a random variable in this way{IN_NUMBERS}")
        self.model.variables[x.symbol] = x
        self._check_draws()
        is_scale = x.mean is None and x.rank != VECTOR and x.parent is None
        self.value.scope[name] = Affine(x.rank, x.symbol) if is_scale else x.as_vector()

    def _arguments(self, node: Node) -> dict[str, Node]:
        """Return the arguments of a distribution by the names of its parameters."""
        name, listed, _ = node.children
        family, given = FAMILIES[str(name)], listed.children if listed else []
        plain = [one for one in given if one.data != "keyword"]
        found = dict(zip(family.parameters, plain, strict=False))
        found |= {str(one.children[0]): one.children[1] for one in given if one.data == "keyword"}
        meant = [family.spellings[word][1] if word in family.spellings else word for word in found]
        if sorted(meant) != sorted(family.parameters) or len(found) != len(given) or given[: len(plain)] != plain:
            raise InputError(f"write {family.signature()}")
        return found

    def _gaussian(self, name: str, mean: Affine, precision: MatrixExpr | None) -> Random:
        x = Symbol(name, real=True) if mean.rank == SCALAR else MatrixSymbol(name, mean.matrix.rows, 1)
        if precision is None:
            return Random(x, mean.rank, None, mean)
        cov = inverse(precision)
        law = (
            laws.Normal(mean.formula, trace(cov))
            if mean.rank == SCALAR
            else laws.MvNormal(as_matrix(mean.formula), cov)
        )
        return Random(x, mean.rank, law, mean, precision)

    def _mvnormal(self, name: str, node: Node, size: None) -> Random:
        given = self._arguments(node)
        word = "cov" if "cov" in given else "precision"
        mean, matrix = self.value.whole(given["mean"]), self.value.square(given[word], f"MvNormal's {word}")
        if mean.rank != VECTOR or mean.matrix.rows != matrix.rows:
            raise InputError(f"MvNormal's mean is {shape_text(mean)}, but its {word} has {matrix.rows} rows")
        self._require_definite(matrix, f"MvNormal's {word}")
        return self._gaussian(name, mean, inverse(matrix) if word == "cov" else matrix)

    def _mvstudentt(self, name: str, node: Node, size: None) -> Random:
        given = self._arguments(node)
        df = self.value.known(given["df"], SCALAR, "MvStudentT's df").constant
        loc = self.value.known(given["loc"], VECTOR, "MvStudentT's loc").matrix
        scale = self._require_definite(self.value.square(given["scale"], "MvStudentT's scale"), "MvStudentT's scale")
        if loc.rows != scale.rows:
            raise InputError(f"MvStudentT's loc has {loc.rows} entries, but its scale has {scale.rows} rows")
        self._require(df > 0, "MvStudentT's df must be positive")
        return Random(MatrixSymbol(name, loc.rows, 1), VECTOR, laws.MvStudentT(df, loc, scale))

    def _normal(self, name: str, node: Node, size: Expr | None) -> Random:
        given = self._arguments(node)
        mean, word = self.value.whole(given["mean"]), next(word for word in given if word != "mean")
        if given[word].data == "raised" and node.children[1].children[-1].data != "keyword":
            raise InputError("a power as Normal's second argument has two readings; write var= or sd=")
        mean = mean if size is None else spread(mean, Affine(VECTOR, ZeroMatrix(size, 1)))
        if mean.rank == MATRIX or size not in (None, mean.column.rows):
            raise InputError(f"{name} cannot have a mean that is {shape_text(mean)}")
        width = self.value.scalar(given[word])
        self._require(width > 0, f"Normal's {word} must be positive")
        return self._gaussian(
            name, mean, times(width ** {"sd": -2, "var": -1}.get(word, 1), Identity(mean.column.rows))
        )

    def _flat(self, name: str, node: Node, size: Expr | None) -> Random:
        if node.children[1] is not None:
            raise OutOfReach(f"in letters, a flat prior has no limits{IN_NUMBERS}")
        return self._gaussian(
            name, Affine(SCALAR, S.Zero) if size is None else Affine(VECTOR, ZeroMatrix(size, 1)), None
        )

    def _gamma(self, name: str, node: Node, size: None) -> Random:
        if not self.value.is_plain(node):
            raise OutOfReach(f"in letters, the parameters of {name} are plain numbers or symbols{IN_NUMBERS}")
        dist = cast(Distribution, self.plain(node))
        family, second = (
            (laws.Gamma, dist.rate) if isinstance(dist, continuous.Gamma) else (laws.InverseGamma, dist.scale)
        )
        parameters = [from_plain(value) for value in (dist.shape, second)]
        for value in parameters:
            self._require(
                S.false if value.rank else value.constant > 0, f"the parameters of {name} must be positive numbers"
            )
        return Random(Symbol(name, positive=True), SCALAR, family(*(value.constant for value in parameters)))

    _inversegamma = _gamma

    def _wishart(self, name: str, node: Node, size: None) -> Random:
        given, family = self._arguments(node), _called(node)
        scale = self._require_definite(self.value.square(given["scale"], f"{family}'s scale"), f"{family}'s scale")
        df = self.value.known(given["df"], SCALAR, f"{family}'s df").constant
        self._require(df > scale.rows - 1, f"{family}'s df must exceed {scale.rows - 1}")
        self._note_definite(x := MatrixSymbol(name, *scale.shape))
        return Random(x, MATRIX, getattr(laws, family)(df, scale))

    _inversewishart = _wishart

    @staticmethod
    def _each_entry(vector: MatrixExpr) -> list[Expr]:
        return list(vector) if isinstance(vector, ImmutableMatrix) else [entry(vector, EVERY)]

    def _dirichlet(self, name: str, node: Node, size: None) -> Random:
        alphas = self.value.known(self._arguments(node)["alphas"], VECTOR, "Dirichlet's alphas").matrix
        self._require(alphas.rows > S.One, "Dirichlet needs at least two entries")
        for alpha in self._each_entry(alphas):
            self._require(alpha > 0, "Dirichlet's alphas must be positive")
        return Random(MatrixSymbol(name, alphas.rows, 1), VECTOR, laws.Dirichlet(alphas))

    def _shares(self, node: Node | None) -> Random:
        value = None if node is None else self.value.whole(node)
        shares = value and self.model.variables.get(value.formula)
        if not shares or not isinstance(shares.law, laws.Dirichlet):
            raise OutOfReach(f"in letters, the probabilities of categories are a Dirichlet vector{IN_NUMBERS}")
        return shares

    def _categorical(self, name: str, node: Node, size: None) -> Random:
        shares = self._shares(self._arguments(node).get("p"))
        return Random(Symbol(name, integer=True, positive=True), SCALAR, laws.Categorical(shares.column), parent=shares)

    def _multinomial(self, name: str, node: Node, size: None) -> Random:
        given = self._arguments(node)
        shares, n = self._shares(given["ps"]), size_of(self.value(given["n"]))
        return Random(
            MatrixSymbol(name, *shares.column.shape), VECTOR, laws.Multinomial(n, shares.column), parent=shares
        )

    # Observations.

    def given(self, *nodes: Node) -> None:
        for node in nodes:
            x, at = value_given(self.value, node)
            if x in self.model.given or x.symbol == at:
                raise OutOfReach(f"in letters, {x.name} is given one value, as in given {x.name} = …")
            self.model.given[x] = at
        self._check_draws()

    def data(self, target: Node, node: Node) -> None:
        x = self.model.variables.get(self.value.whole(target).formula) if target.data == "name" else None
        if x is None or x.precision is None and x.parent is None:
            raise OutOfReach(f"in letters, data are draws of a whole normal or categorical variable{IN_NUMBERS}")
        if _called(node) == "sample" and node.children[1] and len(node.children[1].children) == 1:
            self.model.samples.append(self._unlisted(x, size_of(self.value(node.children[1].children[0]))))
        else:
            draws = self.value.known(node)
            if any(map(draws.constant.has, self.model.variables)):
                raise InputError("a draw must be a known value")
            self.model.samples.append((self._counts if x.parent else self._listed)(x, draws))
        self._check_draws()

    def _check_draws(self) -> None:
        """Draws are new copies of a variable, which would leave it open which copy its children depend on."""
        for drawn in (sample.of for sample in self.model.samples):
            for child in (x for x in self.model.variables.values() if x.mean and drawn in x.mean.loads):
                raise InputError(
                    f"{child.name} depends on {drawn.name}, so data would be ambiguous. "
                    f"To observe {drawn.name} itself, write given {drawn.name} = …"
                )

    def _unlisted(self, x: Random, count: Expr) -> Sample:
        fresh = self.model.fresh
        if isinstance(x.law, laws.Multinomial):
            raise OutOfReach(f"in letters, give the counts of {x.name} as a vector, or draw from a Categorical")
        if x.parent:
            counts = MatrixSymbol(fresh("n", f"n_{x.name}"), *x.parent.column.shape)
            self.model.conditions.append(sympy.Eq(total(counts), count))
            return Sample(x, count, counts, is_named=True)
        size = x.column.rows
        scatter = MatrixSymbol(fresh("S", f"S_{x.name}"), size, size)
        self.model.symmetric.add(scatter)
        return Sample(x, count, MatrixSymbol(fresh(f"{x.name}_bar"), size, 1), scatter, True)

    def _counts(self, x: Random, draws: Affine) -> Sample:
        if not isinstance(x.law, laws.Multinomial):
            raise OutOfReach(f"in letters, write data {x.name} = sample(N), or observe counts of a Multinomial")
        if shape_text(draws) != shape_text(x.as_vector()):
            raise InputError(f"{x.name} is {shape_text(x.as_vector())}, but this draw of it is {shape_text(draws)}")
        self._require(sympy.Eq(total(draws.matrix), x.law.n), f"the counts of {x.name} must add up to {x.law.n}")
        for count in self._each_entry(draws.matrix):
            self._require(count >= 0, "a count cannot be negative")
            self._require(sympy.Eq(count, sympy.floor(count)), "a count must be a whole number")
        return Sample(x, x.law.n, draws.matrix)

    def _listed(self, x: Random, draws: Affine) -> Sample:
        """One draw, or one in each row."""
        if shape_text(draws) == shape_text(x.as_vector()):
            return Sample(x, S.One, draws.column)
        if draws.rank != x.rank + 1 or draws.matrix.cols != x.column.rows:
            raise InputError(f"{x.name} is {shape_text(x.as_vector())}, but its draws here are {shape_text(draws)}")
        rows, across = draws.matrix, transposed(draws.matrix, self.model.symmetric)
        self._require(rows.rows > S.Zero, "there are no draws here")
        mean = times(1 / S(rows.rows), across, OneMatrix(rows.rows, 1))
        scatter = minus(times(across, rows), times(rows.rows, mean, transposed(mean, self.model.symmetric)))
        return Sample(x, S(rows.rows), mean, scatter)

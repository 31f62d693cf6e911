"""The language's expressions, where vectors and matrices are letters. The rest is left to the usual evaluator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import sympy
from sympy import Expr, Identity, ImmutableMatrix, MatrixExpr, OneMatrix, S, ZeroMatrix
from sympy.core.relational import Relational

from bayessym.algebra.export import to_plain
from bayessym.algebra.symbols import columns
from bayessym.algebra.vectors import elements
from bayessym.errors import InputError, OutOfReach
from bayessym.language.expressions import Evaluator
from bayessym.language.functions import number
from bayessym.language.nodes import Node
from bayessym.language.sizes import within
from bayessym.language.values import Value
from bayessym.letters.definiteness import definite_if
from bayessym.letters.matrix_algebra import determinant, entry, inverse, plus, times, total, trace, transposed
from bayessym.letters.matrix_model import MATRIX, SCALAR, VECTOR, Affine, MatrixModel
from bayessym.letters.matrix_text import in_words
from bayessym.letters.updates import IN_NUMBERS
from bayessym.model.variables import with_numbers

MOST_LISTED = 400  # entries of a list or a matrix of numbers in a model in letters
MOST_PARTS = 2000  # of one expression, with its definitions put in
MAKERS = ("zeros", "identity")
KINDS = ("number", "vector", "matrix")


def from_plain(value: Value) -> Affine:
    """Convert what the usual evaluator returns."""
    if isinstance(value, Expr) and not columns(value):
        return Affine(SCALAR, to_plain(with_numbers(number(value))))
    rows = (
        [elements(number(row)) for row in value] if isinstance(value, list) else [[e] for e in elements(number(value))]
    )
    if len(set(map(len, rows))) > 1:
        raise InputError("the rows of a matrix must all have one length")
    within(len(rows) * len(rows[0]), MOST_LISTED, "the number of entries that stand beside matrices in letters")
    matrix = ImmutableMatrix([[to_plain(with_numbers(e)) for e in row] for row in rows])
    return Affine(MATRIX if isinstance(value, list) else VECTOR, matrix)


def shape_text(value: Affine) -> str:
    sizes = [in_words(size) for size in value.column.shape[: value.rank]]
    return f"{KINDS[value.rank]}({', '.join(sizes)})" if sizes else "a number"


def size_of(value: Affine) -> Expr:
    size = value.constant
    if value.rank != SCALAR or value.loads or not (size.is_Integer and size > 0 or size.is_Symbol and size.is_integer):
        raise InputError("a size is a whole number, 1 or more, or a symbol that is a count")
    return size


def spread(value: Affine, like: Affine) -> Affine:
    """Repeat a number in every entry of a vector or a matrix."""
    if value.rank != SCALAR or like.rank == SCALAR:
        return value
    if value.loads and like.rank == MATRIX:
        raise not_linear()
    ones = OneMatrix(*like.matrix.shape)
    return Affine(like.rank, times(value.constant, ones), {x: times(ones, load) for x, load in value.loads.items()})


def not_linear() -> OutOfReach:
    return OutOfReach(f"in letters, a random vector can only be added to, and multiplied by what is known{IN_NUMBERS}")


def _add(a: Affine, b: Affine) -> Affine:
    a, b = spread(a, b), spread(b, a)
    if a.rank != b.rank or a.column.shape != b.column.shape:
        raise InputError(f"{shape_text(a)} and {shape_text(b)} are added here; their sizes must be the same")
    loads = {x: plus(*(side.loads[x] for side in (a, b) if x in side.loads)) for x in {**a.loads, **b.loads}}
    return Affine(a.rank, a.constant + b.constant if a.rank == SCALAR else plus(a.matrix, b.matrix), loads)


def _multiply(a: Affine, b: Affine) -> Affine:
    a, b = sorted((a, b), key=lambda side: (side.rank, bool(side.loads)))
    if a.rank != SCALAR:
        raise OutOfReach("in letters there is no product entry by entry; for a matrix product write @")
    if a.loads and (b.loads or b.rank != VECTOR):
        raise not_linear()
    loads = {x: times(b.constant, load) for x, load in a.loads.items()}
    loads |= {x: times(a.constant, load) for x, load in b.loads.items()}
    return Affine(b.rank, a.constant * b.constant if b.rank == SCALAR else times(a.constant, b.constant), loads)


@dataclass
class MatrixEvaluator:
    """Called on a node of the tree, gives its value. `needs` gathers the conditions under which that exists."""

    plain: Evaluator  # has the symbols and the definitions that hold no matrix in letters
    model: MatrixModel
    scope: dict[str, Affine]
    needs: list[Relational] = field(default_factory=list)

    def __call__(self, node: Node) -> Affine:
        with self.plain.at(node):
            if self.is_plain(node):
                return from_plain(self.plain(node))
            if not (rule := getattr(self, f"_{node.data}", None)):
                raise OutOfReach(f"{self.plain.written(node)} cannot be worked with in letters{IN_NUMBERS}")
            value: Affine = rule(*node.children)
            count = sum(1 for _ in zip(sympy.preorder_traversal(value.formula), range(MOST_PARTS + 1), strict=False))
            within(count, MOST_PARTS, "the number of parts in this matrix expression")
            return value

    def is_plain(self, node: Node) -> bool:
        names = (one.children[0] for one in node.of_rule("name"))
        return not any(name in self.scope for name in names) and not any(map(self._is_own, node.of_rule("call")))

    def _is_own(self, call: Node) -> bool:
        return call.children[0] in MAKERS

    def whole(self, node: Node) -> Affine:
        if (value := self(node)).index is not None:
            raise OutOfReach(
                f"in letters, one entry of a random vector can be asked about, but not computed with{IN_NUMBERS}"
            )
        return value

    def known(self, node: Node, rank: int | None = None, what: str = "this") -> Affine:
        """Return a value that holds no random vector."""
        if (value := self(node)).loads:
            raise not_linear()
        if rank is not None and value.rank != rank:
            raise InputError(f"{what} must be a {KINDS[rank]}, and not {shape_text(value)}", self.plain.place(node))
        return value

    def square(self, node: Node, what: str) -> MatrixExpr:
        value = self.known(node, MATRIX, what)
        if value.matrix.rows != value.matrix.cols:
            raise InputError(f"{what} must be square, and not {shape_text(value)}", self.plain.place(node))
        return value.matrix

    def _t(self, matrix: MatrixExpr) -> MatrixExpr:
        return transposed(matrix, self.model.symmetric)

    def _name(self, token: str) -> Affine:
        return self.scope[token]

    def _signed(self, sign: str, node: Node) -> Affine:
        return _multiply(Affine(SCALAR, S.NegativeOne if sign == "-" else S.One), self.whole(node))

    def _sum(self, first: Node, *rest: Node) -> Affine:
        value = self.whole(first)
        for sign, node in zip(rest[::2], rest[1::2], strict=True):
            value = _add(value, self._signed(str(sign), node))
        return value

    def _product(self, first: Node, *rest: Node) -> Affine:
        value = self.whole(first)
        for sign, node in zip(rest[::2], rest[1::2], strict=True):
            if sign == "/":
                value = _multiply(Affine(SCALAR, self.power(self.scalar(node), S.NegativeOne)), value)
            else:
                value = (self.matrix_product if sign == "@" else _multiply)(value, self.whole(node))
        return value

    def matrix_product(self, a: Affine, b: Affine) -> Affine:
        """A vector is a row on the left, and a column on the right."""
        if SCALAR in (a.rank, b.rank):
            raise InputError("@ multiplies matrices and lists; between numbers write *")
        if a.matrix.shape[a.rank - 1] != b.matrix.rows:
            raise InputError(f"the sizes do not fit in {shape_text(a)} @ {shape_text(b)}")
        if a.loads and b.loads:
            raise not_linear()
        if a.loads or (a.rank, b.rank) == (VECTOR, MATRIX):
            a, b = b if b.rank == VECTOR else replace(b, constant=self._t(b.matrix)), a
        left, rank = a.constant if a.rank == MATRIX else self._t(a.matrix), a.rank + b.rank - 2
        constant = times(left, b.constant)
        return Affine(
            rank, trace(constant) if rank == SCALAR else constant, {x: times(left, m) for x, m in b.loads.items()}
        )

    def scalar(self, node: Node) -> Expr:
        if (value := self.known(node)).rank != SCALAR:
            raise OutOfReach(f"in letters, a function is not taken entry by entry{IN_NUMBERS}")
        return value.constant

    def power(self, base: Expr, exponent: Expr) -> Expr:
        if base.is_zero and exponent.is_negative:
            raise InputError("this divides by zero")
        if exponent.is_Rational:
            within(abs(exponent), MOST_LISTED, "an exponent beside matrices in letters")
        if not (exponent.is_integer and exponent.is_nonnegative):
            self.needs.append(sympy.Ne(base, 0) if exponent.is_integer else base > 0)
        return base**exponent

    def _raised(self, base: Node, exponent: Node) -> Affine:
        return Affine(SCALAR, self.power(self.scalar(base), self.scalar(exponent)))

    def _index(self, node: Node, *nodes: Node) -> Affine:
        value, indices = self.whole(node), [size_of(self(one)) for one in nodes]
        if len(indices) != value.rank:
            raise OutOfReach(f"in letters, {shape_text(value)} takes {value.rank} indices{IN_NUMBERS}")
        for index, size in zip(indices, value.matrix.shape, strict=False):
            if (index <= size) is S.false:
                raise InputError(f"there is no entry {index}: indices count from 1, and here run to {size}")
            self.needs += [index >= 1, index <= size]
        return replace(value, index=indices[0]) if value.loads else Affine(SCALAR, entry(value.matrix, *indices))

    def logarithm(self, value: Expr) -> Expr:
        self.needs.append(value > 0)
        return sympy.log(value)

    def _inverse(self, node: Node) -> Affine:
        matrix = self.square(node, "what is inverted")
        if (value := determinant(matrix)) == 0:
            raise InputError("this matrix is singular, so it has no inverse")
        try:
            self.needs += definite_if(matrix, self.model.definite, "this")
        except (OutOfReach, InputError):
            self.needs.append(sympy.Ne(value, 0))
        return Affine(MATRIX, inverse(matrix))

    def _transpose(self, node: Node) -> Affine:
        value = self.whole(node)
        if value.rank == SCALAR:
            raise InputError("transpose takes a matrix")
        return replace(value, constant=self._t(value.matrix)) if value.rank == MATRIX else value

    def _outer(self, *nodes: Node) -> Affine:
        x, y = (self.known(node, VECTOR, "each side of outer").matrix for node in nodes)
        return Affine(MATRIX, times(x, self._t(y)))

    def _zeros(self, *nodes: Node) -> Affine:
        return Affine(len(nodes), ZeroMatrix(*(*(size_of(self(node)) for node in nodes), 1)[:2]))

    def _call(self, name: str, arguments: Node | None, condition: Node | None) -> Affine:
        nodes = arguments.children if arguments else []
        scalars: dict[str, Callable[[Node], Expr]] = {
            "det": lambda node: determinant(self.square(node, "det's argument")),
            "trace": lambda node: trace(self.square(node, "trace's argument")),
            "sum": lambda node: total(self.known(node, VECTOR, "what is summed").matrix),
            "exp": lambda node: sympy.exp(self.scalar(node)),
            "log": lambda node: self.logarithm(self.scalar(node)),
            "sqrt": lambda node: self.power(self.scalar(node), S.Half),
        }
        others: dict[str, Callable[..., Affine]] = {
            "identity": lambda node: Affine(MATRIX, Identity(size_of(self(node)))),
            "zeros": self._zeros,
            "inverse": self._inverse,
            "transpose": self._transpose,
            "outer": self._outer,
        }
        if name not in scalars and name not in others:
            raise OutOfReach(f"{name}(…) is not worked out in letters{IN_NUMBERS}")
        if condition or len(nodes) not in {"zeros": (1, 2), "outer": (2,)}.get(name, (1,)):
            raise InputError(f"{name} has the wrong number of arguments here")
        return Affine(SCALAR, scalars[name](*nodes)) if name in scalars else others[name](*nodes)

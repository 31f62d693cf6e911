"""Matrix expressions as a model file would spell them, as SymPy reads them back, and in LaTeX."""

from __future__ import annotations

from collections.abc import Callable

from sympy import (
    Add,
    Determinant,
    DiagonalOf,
    Expr,
    Identity,
    ImmutableMatrix,
    Inverse,
    MatAdd,
    MatMul,
    MatrixExpr,
    MatrixSymbol,
    Mul,
    OneMatrix,
    Product,
    S,
    Symbol,
    Trace,
    Transpose,
    ZeroMatrix,
)
from sympy.core.relational import Relational
from sympy.matrices.expressions.matexpr import MatrixElement
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from bayessym.letters.matrix_algebra import factors, times
from bayessym.writing.names import Names


def _joined(terms: tuple[MatrixExpr, ...], write: Callable[[Expr], str]) -> str:
    """A sum of matrices, in the order in which it was made."""
    signed = [(factors(term)[0].could_extract_minus_sign(), term) for term in terms]
    text = " ".join(f"- {write(times(S.NegativeOne, term))}" if minus else f"+ {write(term)}" for minus, term in signed)
    return text.removeprefix("+ ")


def _summed(expr: Trace) -> Expr | None:
    """Return the vector whose entries a trace adds up, if it does."""
    scale, (first, *rest) = factors(expr.arg)
    return times(scale, *rest) if rest and isinstance(first, OneMatrix) and expr.arg.shape == (1, 1) else None


class _Source(StrPrinter):
    def _print_Dummy(self, expr: Symbol) -> str:
        return str(expr.name)

    def _print_Identity(self, expr: Identity) -> str:
        return f"Identity({self._print(expr.rows)})"

    def _print_ZeroMatrix(self, expr: ZeroMatrix | OneMatrix) -> str:
        return f"{type(expr).__name__}({self._print(expr.rows)}, {self._print(expr.cols)})"

    _print_OneMatrix = _print_ZeroMatrix

    def _print_MatrixBase(self, expr: ImmutableMatrix) -> str:
        return f"ImmutableMatrix({self._print(expr.tolist())})"

    def _print_DiagonalOf(self, expr: DiagonalOf) -> str:
        return f"DiagonalOf({self._print(expr.arg)})"

    def _print_Inverse(self, expr: Inverse) -> str:
        return f"Inverse({self._print(expr.arg)})"

    def _print_MatAdd(self, expr: MatAdd) -> str:
        return _joined(expr.args, self._print)

    def _print_MatMul(self, expr: MatMul, sign: str = "*") -> str:
        scale, matrices = factors(expr)
        text = sign.join(f"({self._print(one)})" if isinstance(one, MatAdd) else self._print(one) for one in matrices)
        above, below = (
            f"({self._print(x)})" if x.is_Add or x.is_Mul else self._print(x) for x in scale.as_numer_denom()
        )
        return (text if above == "1" else f"{above}*{text}") + ("" if below == "1" else f"/{below}")

    def _print_MatrixElement(self, expr: MatrixElement) -> str:
        return f"({self._print(expr.parent)})[{self._print(expr.i)}, {self._print(expr.j)}]"


class _Words(_Source):
    def _print_Identity(self, expr: Identity) -> str:
        return f"identity({self._print(expr.rows)})"

    def _print_ZeroMatrix(self, expr: ZeroMatrix | OneMatrix) -> str:
        sizes = [size for size in expr.shape if size != 1] or [S.One]
        return f"{'zeros' if expr.is_ZeroMatrix else 'ones'}({', '.join(map(self._print, sizes))})"

    _print_OneMatrix = _print_ZeroMatrix

    def _print_MatrixBase(self, expr: ImmutableMatrix) -> str:
        return str(self._print(list(expr) if expr.cols == 1 else expr.tolist()))

    def _print_Inverse(self, expr: Inverse) -> str:
        return f"inverse({self._print(expr.arg)})"

    def _print_Transpose(self, expr: Transpose) -> str:
        return f"transpose({self._print(expr.arg)})"

    def _print_Determinant(self, expr: Determinant) -> str:
        return f"det({self._print(expr.arg)})"

    def _print_DiagonalOf(self, expr: DiagonalOf) -> str:
        return f"diagonal({self._print(expr.arg)})"

    def _print_Trace(self, expr: Trace) -> str:
        if (vector := _summed(expr)) is not None:
            return f"sum({self._print(vector)})"
        return f"{'' if expr.arg.shape == (1, 1) else 'trace'}({self._print(expr.arg)})"

    def _print_MatMul(self, expr: MatMul, sign: str = " @ ") -> str:
        return super()._print_MatMul(expr, sign)

    def _print_MatrixElement(self, expr: MatrixElement) -> str:
        indices = ", ".join(self._print(index + 1) for index in expr.args[1 : 2 if expr.parent.cols == 1 else 3])
        parent = self._print(expr.parent)
        return f"({parent})[{indices}]" if isinstance(expr.parent, MatAdd | MatMul) else f"{parent}[{indices}]"

    def _print_Product(self, expr: Product) -> str:
        index, first, last = map(self._print, expr.limits[0])
        return f"product({self._print(expr.function)} for {index} in {first}..{last})"

    def _print_Relational(self, expr: Relational) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op.replace('==', '=')} {self._print(expr.rhs)}"


def as_sympy(expr: Expr) -> str:
    return str(_Source().doprint(expr))


def in_words(expr: Expr) -> str:
    return str(_Words().doprint(expr)).replace("**", "^")


class MatrixLatex(LatexPrinter):
    def __init__(self, names: Names) -> None:
        super().__init__({"ln_notation": False})
        self.names = names

    def _print_Symbol(self, expr: Symbol | MatrixSymbol, style: str = "") -> str:
        if expr.name.endswith("_bar"):
            return f"\\bar{{{self.names.tex(expr.name.removesuffix('_bar'))}}}"
        return self.names.tex(expr.name)

    _print_MatrixSymbol = _print_Dummy = _print_Symbol

    def _grouped(self, expr: Expr) -> str:
        return f"\\left({self._print(expr)}\\right)" if isinstance(expr, Add | Mul) else str(self._print(expr))

    def _print_Identity(self, expr: Identity) -> str:
        return f"\\mathbf{{I}}_{{{self._print(expr.rows)}}}"

    def _print_ZeroMatrix(self, expr: ZeroMatrix | OneMatrix) -> str:
        return "\\mathbf{0}"

    def _print_OneMatrix(self, expr: OneMatrix) -> str:
        if 1 not in expr.shape:
            return "\\mathbf{1} \\mathbf{1}^{\\top}"
        return f"\\mathbf{{1}}_{{{self._print(expr.rows * expr.cols)}}}" + "^{\\top}" * (expr.cols != 1)

    def _print_MatrixBase(self, expr: ImmutableMatrix) -> str:
        rows = " \\\\ ".join(" & ".join(map(self._print, row)) for row in expr.tolist())
        return f"\\begin{{pmatrix}} {rows} \\end{{pmatrix}}"

    def _print_Inverse(self, expr: Inverse) -> str:
        inner = self._print(expr.arg)
        return f"\\left({inner}\\right)^{{-1}}" if expr.arg.is_Transpose else f"{self._grouped(expr.arg)}^{{-1}}"

    def _print_Transpose(self, expr: Transpose) -> str:
        return f"{self._grouped(expr.arg)}^{{\\top}}"

    def _print_Determinant(self, expr: Determinant, exp: str | None = None) -> str:
        return f"\\left|{self._print(expr.arg)}\\right|" + (f"^{{{exp}}}" if exp else "")

    def _print_DiagonalOf(self, expr: DiagonalOf) -> str:
        return f"\\operatorname{{diag}}\\left({self._print(expr.arg)}\\right)"

    def _print_Trace(self, expr: Trace) -> str:
        if isinstance(vector := _summed(expr), MatrixSymbol):
            return f"\\sum_{{k}} {{{self._print(vector)}}}_{{k}}"
        inner = self._print(expr.arg)
        return str(inner) if expr.arg.shape == (1, 1) else f"\\operatorname{{tr}}\\left({inner}\\right)"

    def _print_Pow(self, expr: Expr) -> str:
        if isinstance(expr.base, Trace) and expr.exp not in (-1, S.Half, -S.Half):
            return f"\\left({self._print(expr.base)}\\right)^{{{self._print(expr.exp)}}}"
        return str(super()._print_Pow(expr))

    def _print_exp(self, expr: Expr, exp: str | None = None) -> str:
        return f"\\exp\\left({self._print(expr.args[0])}\\right)" + (f"^{{{exp}}}" if exp else "")

    _print_ExpBase = _print_exp

    def _print_Product(self, expr: Product) -> str:
        return f"\\left[{super()._print_Product(expr)}\\right]"

    def _needs_mul_brackets(self, expr: Expr, first: bool = False, last: bool = False) -> bool:
        return not isinstance(expr, Product) and bool(super()._needs_mul_brackets(expr, first, last))

    def _as_ordered_terms(self, expr: Expr, order: str | None = None) -> list[Expr]:
        """Plus before minus, and a number last."""
        terms = super()._as_ordered_terms(expr, order)
        return (
            sorted(terms, key=lambda term: (term.is_number, term.could_extract_minus_sign()))
            if any(not term.is_number and not term.could_extract_minus_sign() for term in terms)
            else list(terms)
        )

    def _print_log(self, expr: Expr, exp: str | None = None) -> str:
        inner = self._print(expr.args[0])
        text = "\\log " + (inner if expr.args[0].is_Symbol or isinstance(expr.args[0], Determinant) else f"({inner})")
        return f"({text})^{{{exp}}}" if exp else text

    def _print_MatAdd(self, expr: MatAdd) -> str:
        return _joined(expr.args, self._print)

    def _print_MatMul(self, expr: MatMul) -> str:
        scale, matrices = factors(expr)
        if (1 / scale).is_Add:
            return f"\\frac{{{self._print(times(*matrices))}}}{{{self._print(1 / scale)}}}"
        front = (
            "" if scale == 1 else "-" if scale == -1 else self._grouped(scale) if scale.is_Add else self._print(scale)
        )
        return " ".join([front, *map(self._grouped, matrices)]).lstrip()

    def _print_MatrixElement(self, expr: MatrixElement) -> str:
        indices = ", ".join(self._print(index + 1) for index in expr.args[1 : 2 if expr.parent.cols == 1 else 3])
        parent = self._print(expr.parent)
        return f"{parent}_{{{indices}}}" if parent.strip("\\").isalpha() else f"\\left({parent}\\right)_{{{indices}}}"

"""Functions of matrices against SymPy's own, and data that are read as matrices."""

import random
import statistics

import pytest
import sympy

import bayessym as bs


def test_determinant_inverse_and_trace_agree_with_sympy():
    rng, a = random.Random(1), sympy.Symbol("a", real=True)
    for size in (1, 2, 3, 4):
        rows = [[rng.choice([0, 1, -2, 3, sympy.Rational(1, 2), a]) for _ in range(size)] for _ in range(size)]
        matrix = sympy.Matrix(rows) + 7 * sympy.eye(size)[::-1, :]
        post = bs.loads(f"symbol a: real\nA = {matrix.tolist()}")
        assert post.ask("transpose(A)").exact == matrix.T.tolist()
        assert post.ask("trace(A)").exact == matrix.trace()
        assert sympy.cancel(post.ask("det(A)").exact - matrix.det()) == 0
        assert sympy.Matrix(post.ask("inverse(A)").exact).subs(a, 11) == matrix.subs(a, 11).inv()


def test_matrices_are_made_from_lists():
    post = bs.loads("x = [0, 1, 3]\ny = [2, -1]")
    assert post.ask("outer(x, y)") == [[0, 0], [2, -1], [6, -3]]
    assert post.ask("distances(x, y)^2 + zeros(3, 2)") == [[4, 1], [1, 4], [1, 16]]
    assert post.ask("2*identity(2) @ y + zeros(2)") == [4, -2]
    assert float(post.ask("stdev(x)")) == pytest.approx(statistics.stdev([0, 1, 3]), rel=1e-14)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("inverse([[1, 2], [2, 4]])", "singular"),
        ("inverse([[sqrt(2), 2], [1, sqrt(2)]])", "singular"),
        ("det([[1, 2, 3], [4, 5, 6]])", "square"),
        ("identity(1/2)", "whole number"),
        ("identity(100000)", "limit"),
        ("outer(1, [1])", "two lists"),
        ("zeros()", "write zeros"),
        ("stdev([1])", "two or more"),
    ],
)
def test_a_misuse_is_explained(call, words):
    with pytest.raises(bs.InputError, match=words):
        bs.loads(f"A = {call}")


def test_the_inverse_of_a_matrix_that_may_be_singular_has_no_mean():
    with pytest.raises(bs.Refusal):
        bs.loads("k ~ Bernoulli(1/2)").ask("mean(inverse([[k, 0], [0, 2]])[2, 2])")


def test_all_the_columns_or_all_but_some(tmp_path):
    (tmp_path / "d.csv").write_text(",a,y,b\n1,0.5,2,3\n2,4,5,6\n")
    post = bs.loads('X = column("d.csv", except=["y", ""])', folder=tmp_path)
    assert post.ask("X") == [[0.5, 3], [4, 6]]
    with pytest.raises(bs.InputError, match="no name"):
        post.ask('column("d.csv")')
    (tmp_path / "e.csv").write_text("a,b\n1,2\n")
    assert post.ask('column("e.csv")') == [[1, 2]]


def test_json_is_read_exactly(tmp_path):
    (tmp_path / "d.json").write_text('{"N": 2, "y": [0.1, 1e-30], "X": [[1, 2], [3, 4]], "z": [1, null], "w": [NaN]}')
    post = bs.loads('N = number("d.json", "N")', folder=tmp_path)
    assert post.ask('N * column("d.json", "y")').exact == [sympy.Rational(1, 5), sympy.Rational(2, 10**30)]
    assert post.ask('column("d.json", "X")[2, 1]') == 3
    for call, words in [
        ('column("d.json", "z")', "missing"),
        ('column("d.json", "w")', "finite"),
        ('column("d.json", "N")', "not a list"),
        ('number("d.json", "y")', "is a list"),
        ('column("d.json", "x")', "there is no"),
    ]:
        with pytest.raises(bs.InputError, match=words):
            post.ask(call)

"""Long recursions and hidden chains, against plain loops in NumPy on grids of Gauss-Legendre nodes."""

import numpy as np
import pytest
from flint import arb
from scipy.special import logsumexp
from sympy import Rational, S, Symbol, exp

import bayessym as bs
from bayessym.algebra.balls import precision
from bayessym.algebra.forward import Transition, chain_sum
from bayessym.algebra.symbols import Unknown
from bayessym.algebra.tape import Tape
from bayessym.algebra.templates import templates
from bayessym.numeric.arithmetic.doubles import LogFunction

STEPS = 70
Y = np.round(
    np.cumsum(np.random.default_rng(1).normal(size=STEPS)) / 2 + np.random.default_rng(2).normal(size=STEPS), 2
)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(300)
UNIT = (NODES + 1) / 2
SMOOTHING = f"""y = {Y.tolist()}
a ~ Beta(2, 2)
level[1] = 0
level[t] = a*y[t-1] + (1 - a)*level[t-1] for t in 2..{STEPS}
"""


def posterior(logs):
    weights = WEIGHTS * np.exp(logs - logs.max())
    return weights / weights.sum()


def test_smoothing_agrees_with_a_plain_loop():
    level, logs = 0 * UNIT, np.log(UNIT * (1 - UNIT))
    for t in range(1, STEPS):
        level = UNIT * Y[t - 1] + (1 - UNIT) * level
        logs -= (Y[t] - level) ** 2 / 2
    model = bs.loads(SMOOTHING + "obs ~ Normal(level, 1)\ndata obs = y", digits=14)
    assert float(model.ask("mean(a)")) == pytest.approx(posterior(logs) @ UNIT, rel=1e-11)
    assert float(model.ask(f"mean(level[{STEPS}])")) == pytest.approx(posterior(logs) @ level, rel=1e-11)


def test_a_state_may_be_a_list_whose_parts_have_their_own_signs():
    error, variance, logs = 0 * UNIT, 1 + 0 * UNIT, 0 * UNIT
    for t in range(1, 40):
        error, variance = Y[t] - UNIT * error, 1 + error**2 / 5 + UNIT * variance / 2
        logs -= Y[t] ** 2 / variance / 2 + np.log(variance) / 2
    model = bs.loads(
        f"""y = {Y[:40].tolist()}
        b ~ Uniform(0, 1)
        s[1] = [0, 1]
        s[t] = [y[t] - b*s[t-1][1], 1 + s[t-1][1]^2/5 + b*s[t-1][2]/2] for t in 2..40
        obs ~ Normal(0, var=s[1..40, 2])
        data obs = y""",
        digits=14,
    )
    assert float(model.ask("mean(b)")) == pytest.approx(posterior(logs) @ UNIT, rel=1e-11)


def test_the_early_steps_of_a_long_recursion_stay_exact():
    assert bs.loads(SMOOTHING).ask("mean(level[2])").exact == Rational(str(Y[0])) / 2


@pytest.mark.parametrize(
    ("step", "question", "cause"),
    [
        ("max(0, c[t-1] + y[t] - m)", "median(c[60])", "reach"),  # it has an atom at 0
        ("max(0, c[t-1] + y[t] - m)", "mean(c[60])", "reach"),
        ("log(c[t-1]) + m*y[t]", "mean(c[60])", "undefined"),
    ],
)
def test_what_a_loop_hides_is_refused_with_its_true_cause(step, question, cause):
    model = bs.loads(f"y = {Y[:60].tolist()}\nm ~ Normal(0, 3)\nc[1] = 1\nc[t] = {step} for t in 2..60", digits=6)
    with pytest.raises(bs.Refusal) as refusal:
        model.ask(question)
    assert refusal.value.cause == cause


def test_a_hidden_chain_agrees_with_the_forward_algorithm():
    y = Y[:30] - Y[:30].mean()

    def forward(weight_at_20):
        alpha = np.full((2, len(UNIT)), 0.5)
        for t, value in enumerate(y):
            alpha = np.array([alpha[0] * (1 - UNIT) + alpha[1] * 0.3, alpha[0] * UNIT + alpha[1] * 0.7]) if t else alpha
            alpha = alpha * np.exp(-((value - np.array([[-1], [1]])) ** 2) / 2) * (weight_at_20 if t == 19 else 1)
        return alpha.sum(axis=0) * WEIGHTS

    model = bs.loads(
        f"""up ~ Uniform(0, 1)
        z[1] ~ Bernoulli(1/2)
        z[t] ~ Bernoulli(0.7 if z[t-1] else up) for t in 2..30
        y ~ Normal(2*z - 1, 1)
        data y = {np.round(y, 15).tolist()}""",
        digits=14,
    )
    whole = forward(1)
    assert float(model.ask("mean(up)")) == pytest.approx(whole @ UNIT / whole.sum(), rel=1e-11)
    signed = forward(np.array([[-0.25], [0.75]])).sum() / whole.sum()
    assert float(model.ask("mean(z[20] - 1/4)")) == pytest.approx(signed, rel=1e-11)


@pytest.mark.parametrize("switch", [1e-40, 1e-9, 0.3])
@pytest.mark.parametrize("sharpness", [1, 3000])
@pytest.mark.parametrize("is_linear", [True, False])
def test_doubles_and_balls_sum_a_chain_alike_however_extreme_its_weights(switch, sharpness, is_linear):
    p, m = Symbol("p", positive=True), Symbol("m", real=True)
    y = np.random.default_rng(sharpness).integers(-300, 300, size=12)

    def log_emission(value, centre):
        return -sharpness * (value - centre) ** 2 / (1 if is_linear else 1 + (value - centre) ** 2)

    factors = {p: 0, 1 / (1 + p): 1}
    steps = []
    for t, value in enumerate(y):
        emitted = (exp(log_emission(Rational(int(value), 100), centre)) for centre in (m, -m))
        moves = (((0, (1,)), (1, (0,))), ((0, (0,)), (1, (1,)))) if t else (((0, ()),), ((0, ()),))
        steps.append(Transition(moves, tuple((factors.setdefault(e, len(factors)),) for e in emitted)))
    moves, logs = np.log([[1 / (1 + switch), switch], [switch, 1 / (1 + switch)]]), np.zeros(2)
    for t, value in enumerate(y):
        logs = (logsumexp(logs + moves, axis=1) if t else logs) + log_emission(value / 100, np.array([1.5, -1.5]))
    total = chain_sum(steps, factors)
    assert LogFunction(total, [p, m])([switch, switch], 1.5) == pytest.approx([logsumexp(logs)] * 2, rel=1e-12)
    with precision(128):
        assert float(Tape([total], [p, m])(arb(switch), arb(1.5))[0].log()) == pytest.approx(logsumexp(logs), rel=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_a_template_gives_back_each_formula(seed):
    numbers = np.random.default_rng(seed).integers(-2, 4, size=(8, 3)).tolist()
    x, y = Symbol("x", real=True), Symbol("y", positive=True)
    formulas = [a * x**c + y ** Rational(b, 2) + exp(b * x + a) for a, b, c in numbers]
    found = {}
    for template in templates(formulas):
        found |= dict(
            zip(template.positions, (value for value, _ in template.rows.unrolled(template.expr)), strict=True)
        )
    assert found == dict(enumerate(formulas))


def test_a_chain_in_two_probabilities_is_the_same_as_a_polynomial():
    up, down = Unknown.on("up", S.Zero, S.One), Unknown.on("down", S.Half, S(2))
    weights = [1 - up, down - S.Half, up * down, 2 - down]
    factors = {weight: j for j, weight in enumerate([*weights, exp(S.One), exp(-S.Half)])}
    step = Transition((((0, (0,)), (1, (1,))), ((0, (2,)), (1, (3,)))), ((4,), (5,)))
    total = chain_sum([Transition((((0, ()),), ((0, (0,)),)), ((), ())), *[step] * 9], factors)
    assert total.is_low_polynomial
    for x, y in [(0.25, 0.75), (1e-30, 1.5), (1.0, 2.0)]:
        matrix = np.exp([[1], [-0.5]]) * np.array([[1 - x, y - 0.5], [x * y, 2 - y]])
        expected = (np.linalg.matrix_power(matrix, 9) @ [1, 1 - x]).sum()
        tape = Tape([total], [up, down])
        with precision(64):
            balls = [*tape(arb(x), np.array([arb(y)])), *tape(np.array([arb(x)]), arb(y)), *tape(arb(x), arb(y))]
        assert [float(np.ravel(ball)[0]) for ball in balls] == pytest.approx([expected] * 3, rel=1e-12)


@pytest.mark.slow
def test_lattice_rules_do_not_pass_over_the_jumps_inside_a_loop():
    model = bs.loads(
        f"""y = {Y[:50].tolist()}
        b[5] ~ Normal(0, 1)
        m[1] = 0
        m[t] = b[1] + b[2]*y[t-1] + (b[3] if m[t-1] > b[4] else 0) + b[5]*m[t-1]/9 for t in 2..50
        obs ~ Normal(m, 1)
        data obs = y""",
        digits=3,
    )
    with pytest.raises(bs.Refusal, match="jumps"):
        model.ask("mean(b[1])")


@pytest.mark.parametrize(
    ("prior", "step", "question", "words"),
    [
        ("Normal(0, 1)", "sin(x[t-1])/1000", "1 + 1e6*exp(-1e12*(x[40] - 0.7)^2)", "bump"),
        ("Normal(0, 1)", "sin(x[t-1])/1000", "x[40]^2*(1 + 1e6*exp(-1e12*(a + sin(a) - 0.7)^2))", "bump"),
        ("Normal(0, 1)", "exp(-1e12*(x[t-1] - 0.7)^2)", "x[40]", "bump"),
        ("Normal(0, 1)", "sin(x[t-1])/1000", "1/(x[40] - 20)", "divisor"),
        ("Normal(0, 1)", "x[t-1]^2/1e6", "x[40]", "grow"),
        ("Normal(0, 1)", "exp(x[t-1])/1e30", "x[40]^2", "grow"),
        ("Normal(0, 1)", "sin(x[t-1])/1000", "cos(x[40])*exp(a^4/1e9)", "grow"),
        ("Uniform(0, 1)", "sin(x[t-1])/1000 + 1e-30/a", "x[40]", "grow"),
    ],
)
def test_a_loop_that_may_hide_a_bump_or_an_infinite_mean_is_refused(prior, step, question, words):
    model = bs.loads(f"a ~ {prior}\nx[1] = a\nx[t] = x[t-1] + {step} for t in 2..40", digits=6)
    with pytest.raises(bs.Refusal, match=words) as refusal:
        model.ask(f"mean({question})")
    assert refusal.value.cause == "reach"


def test_a_divisor_that_stays_positive_is_no_bar():
    x = 1 + 0 * UNIT
    for _ in range(69):
        x = x / 2 + UNIT / (2 + np.exp(x))
    model = bs.loads("c ~ Uniform(0, 1)\nx[1] = 1\nx[t] = x[t-1]/2 + c/(2 + exp(x[t-1])) for t in 2..70", digits=10)
    assert float(model.ask("mean(x[70])")) == pytest.approx(WEIGHTS @ x / 2, rel=1e-9)

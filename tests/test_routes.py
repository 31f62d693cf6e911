"""What a page says on the way to its answer."""

import pytest

import bayessym as bs
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import forms_in


def derived(*lines):
    derivation = bs.loads("\n".join(lines)).derivation()
    assert derivation.worked.set_aside == []
    return derivation


def reasons(derivation):
    chains = dict.fromkeys(one for one in forms_in(derivation.worked.tree.steps) if isinstance(one, Chain))
    return [line.why for chain in chains for line in chain.lines]


@pytest.mark.parametrize(
    ("lines", "step"),
    [
        (["a ~ Geometric(1/6)", "b ~ Geometric(1/4)", "ask posterior(min(a, b))"], st.GeometricMinimum),
        (["p ~ Dirichlet([2, 3, 4])", "ask map(p)"], st.DirichletMode),
        (["x ~ Normal(5, 2)", "ask mean(x | x > 6)"], st.TruncatedNormalMean),
        (["x[5] ~ Uniform(0, 1)", "ask var(sum(x)/5)"], st.VarianceOfAlike),
        (["x ~ Exponential(1)", "k ~ Poisson(2)", "ask P(x = k)"], st.NoMass),
        (["x ~ Exponential(1)", "ask posterior(min(x, 2))"], st.Differentiate),
        (["x ~ Normal(0, 2)", "z ~ Normal(x, 1)", "y ~ Normal(z, 1)", "given y = 2", "ask mean(x)"], st.MatrixSquare),
        (["x ~ Normal(1, 2)", "ask interval(exp(x), 0.9)"], st.MonotoneInterval),
        (["x ~ Normal(1, 2)", "ask mean(max(x, 2))"], st.NormalExtreme),
        (["symbol d: real", "t ~ Exponential(1)", "choose d to minimise mean(abs(t - d))", "ask d"], st.AtAQuantile),
        (["symbol a, b: positive", "p ~ Beta(a, b)", "ask mean(p)"], st.MeanByIntegral),
        (["x ~ Gamma(shape=3, rate=2)", "ask entropy(x)"], st.LogMoment),
        (["ask kl(Beta(2, 3), Beta(4, 4))"], st.LogMoment),
        (["x ~ Normal(1, 2)", "ask mean(exp(2*x))"], st.ExponentialMoment),
        (["v ~ InverseGamma(3, 4)", "y ~ Normal(5, var=v)", "ask posterior(y)"], st.StudentForm),
    ],
)
def test_the_short_argument_is_taken(lines, step):
    assert any(isinstance(one, step) for one in derived(*lines).worked.tree.steps)


def test_a_normal_approximation_is_never_written_as_exact():
    text = derived("p ~ Beta(1, 1)", "y ~ Binomial(50, p)", "data y = 18", "ask normal_approx(sd(p))").latex()
    solution = text.partition("Question 1")[2]
    assert solution.count(r"\sim") == solution.count(r"\overset{\mathrm{approx}}{\sim}") == 1
    assert solution.count(r"\mathrm{Var}") == solution.count(r"\mathrm{Var}^{\mathcal{N}}[p \mid y = 18]") > 0


@pytest.mark.parametrize("model", ["Pareto(shape=a, minimum=100)", "Lomax(a, 100)"])
def test_the_rate_of_a_shape_is_the_prior_rate_plus_a_sum_of_logs(model):
    page = derived("a ~ Gamma(shape=2, rate=1)", f"x ~ {model}", "data x = [125, 132, 141]", "ask posterior(a)")
    assert r"\text{rate}\ 1 + " in page.latex() and Why.CENTRE not in reasons(page)


def test_every_action_of_a_finite_decision_is_worked():
    lines = "symbol n: [1, 2, 3, 4, 5]", "d ~ DiscreteUniform(0, 6)", "choose n to maximise mean(5*min(n, d) - 2*n)"
    kinds = [type(step) for step in derived(*lines, "ask n").worked.tree.steps]
    assert kinds.count(st.OverTable) == 5 and kinds[-1] is st.GreatestExpectedPayoff


def test_two_predictive_counts_are_compared_by_one_sum():
    rates = "r ~ Gamma(shape=2, rate=1)", "s ~ Gamma(shape=3, rate=2)"
    page = derived(*rates, "j ~ Poisson(r)", "k ~ Poisson(s)", "ask P(j - k < 0)")
    assert reasons(page).count(Why.GAMMA_INTEGRAL) == 2 and Why.QUADRATURE not in reasons(page)


def test_the_evidence_is_not_integrated_again():
    page = derived("r ~ Exponential(1)", "t ~ Exponential(r)", "data t = [0..1]", "ask evidence()", "ask posterior(r)")
    assert reasons(page).count(Why.ANTIDERIVATIVE) == 1


def test_a_square_is_completed_once():
    model = ["v ~ InverseGamma(2, 3)", "m ~ Normal(5, var=v)", "y ~ Normal(m, var=v)", "data y = [4, 7]", "ask mean(m)"]
    page = derived(*model)
    assert sum(isinstance(step, st.CompletedSquare) for step in page.worked.tree.steps) == 1
    assert Why.SQUARE not in reasons(page)


def test_a_condition_keeps_its_variable_when_the_argument_moves():
    assert r"P(x - 1 \mid x > 5)" in derived("x ~ Poisson(4)", "ask mode(x | x > 5)").latex()


def test_a_floor_with_one_value_has_a_page():
    page = derived("b ~ Uniform(1, 3)", "c ~ DiscreteUniform(1, 3)", "ask pmf(floor(max(c - b, 0)/2))")
    assert page.verify() > 0


def test_a_page_has_four_digits_unless_others_are_asked_for():
    post = bs.loads("x ~ Beta(1, 2)\nask mean(x)")
    assert "0.3333}" in post.derivation().latex() and "0.333333}" in post.derivation(digits=6).latex()
    with pytest.raises(bs.InputError):
        post.derivation(digits=31)


def text_of(*lines):
    return " ".join(derived(*lines).latex().split())


def count_of(kind, *lines):
    return sum(isinstance(step, kind) for step in derived(*lines).worked.tree.steps)


def test_a_posterior_or_a_choice_that_is_asked_for_is_boxed_once():
    model = [
        "symbol d: real",
        "p ~ Beta(2, 3)",
        "y ~ Binomial(9, p)",
        "data y = 4",
        "choose d to minimise mean((p - d)^2)",
    ]
    text = text_of(*model, "ask posterior(p)", "ask d")
    assert text.count(r"\boxed") == 2 and text.count(r"\mathrm{Beta}(6,") == 1 and "Posterior (question 1)" in text


def test_each_option_has_its_own_payoff():
    model = ['symbol a: ["go", "stay"]', "s ~ Bernoulli(1/4)", 'u = {"go": 8 if s else 0, "stay": 1 if s else 3}']
    text = text_of(*model, "choose a to maximise mean(u[a])", "ask a")
    assert "cases" not in text and all(f"U({option}, s)" in text for option in ("a", r"\text{go}", r"\text{stay}"))


def test_estimates_over_different_unknowns_are_told_apart():
    model = ["m ~ Flat()", "s ~ Flat(0, inf)", "y ~ Normal(m, s)", "data y = [1, 3]"]
    text = text_of(*model, "ask mle(s^2, over=[m, s])", "ask mle(s^2, over=[s])")
    assert r"\mathrm{MLE}_{m, s}" in text and r"\mathrm{MLE}_{s}" in text and "By (" not in text


def test_a_formula_in_a_chosen_symbol_is_not_derived_again():
    model = [
        "symbol n: count",
        "t ~ Gamma(shape=3, rate=2)",
        "s ~ Poisson(n*t)",
        "choose n to minimise n/100 + mean(var(t | s))",
    ]
    assert count_of(st.Bayes, *model, "ask mean(var(t | s))") == 1


def test_a_question_with_no_answer_is_stated_in_notation():
    assert r"We want $\mathrm{E}[t]$" in text_of("t ~ Cauchy(0, 1)", "ask mean(t)")


def test_a_page_of_decimals_has_no_long_fractions_on_the_way():
    text = text_of("m ~ Normal(5, 1)", "y ~ Normal(m, 1)", "data y = [2.1, 9.7, 13.8]", "ask P(m > 8)")
    assert "8.533" in text and "{128}{15}" not in text


def test_a_known_offset_is_taken_from_the_observations_in_the_open():
    lines = "a ~ Normal(0, 2)", "b ~ Normal(0, 2)", "x = [0, 1]", "y ~ Normal(10 + a + b*x, 1)", "data y = [11, 14]"
    steps = derived(*lines, "ask posterior(a, b)").worked.tree.steps
    (design,) = (step for step in steps if isinstance(step, st.Design | st.ShiftedDesign))
    difference = design.chains[2].lines[0].form
    assert isinstance(design, st.ShiftedDesign)
    assert (difference.left.rows, difference.right.rows) == ([[11], [14]], [[10], [10]])


def test_a_normal_vector_is_conditioned_on_its_own_entry_by_partition():
    lines = "x ~ MvNormal([1, 0, 2], [[4, 2, 1], [2, 3, 1], [1, 1, 2]])", "given x[3] = 3", "ask cov(x[1], x[2])"
    assert any(isinstance(step, st.NormalConditioning) for step in derived(*lines).worked.tree.steps)


def test_equal_conditional_moments_each_keep_their_own_name():
    model = "c ~ Categorical({1: 0.7, 2: 0.3})", "m = {1: 0.2, 2: 0.8}", "N ~ Poisson(m[c])"
    stated, _, second = (
        derived(*model, "ask mean(var(N | c))", "ask var(mean(N | c))").latex().split("\\paragraph{Question ")
    )
    assert "Var" not in stated.partition("Questions.")[0]
    assert "\\mathrm{E}[N \\mid c]^{2}" in second
    assert "\\mathrm{Var}[N" not in second


def test_rounded_numbers_get_the_digits_that_give_the_printed_result():
    """113.8 + 0.6745 √69.23 is 119.4, and the quantile is 119.5."""
    page = derived("t ~ Normal(100, 15)", "x ~ Normal(t, 10)", "data x = 120", "ask quantile(t, 0.75)").latex()
    assert "113.85 + \\sqrt{69.231}" in page
    assert "113.8 +" not in page


def test_fractions_on_the_page_are_kept_where_their_decimals_would_cancel():
    model = "d ~ Categorical({1: 0.3, 2: 0.5, 3: 0.2})", "q = {1: 0.8, 2: 0.5, 3: 0.1}", "y ~ Bernoulli(q[d])"
    page = derived(*model, "given not y", "u = {1: 100, 2: 20, 3: -60}", "ask pmf(d)", "ask mean(u[d])").latex()
    assert "100 \\times \\frac{6}{49}" in page


def test_a_best_count_is_found_beside_the_real_turning_point():
    lines = "symbol n: count", "t ~ Normal(50, 4)", "x ~ Normal(t, 6)", "data x = sample(n)"
    page = derived(*lines, "choose n to minimise var(t) + 0.1*n", "ask n").latex()
    assert "\\frac{144}{4\\,n + 9}" in page
    assert "n \\approx 16.72" in page


def test_a_point_null_is_worked_under_each_hypothesis():
    lines = "H ~ Bernoulli(1/2)", "t ~ Point(0) if H else Normal(0, 2)", "x ~ Normal(t, 1)", "data x = 2.2"
    kinds = {type(step) for step in derived(*lines, "ask bayes_factor(H)", "ask mean(t)").worked.tree.steps}
    assert st.AtThePoint in kinds
    assert st.NoWorking not in kinds

"""A fault is reported at its place, with what to type instead."""

import pytest

import bayessym as bs
from bayessym.cli import main
from bayessym.errors import InputError

X = "x ~ Normal(0, 1)\n"
COIN = 'c ~ Categorical({"fair": 1, "biased": 1})\n'
MEAN = "m ~ Normal(0, 1)\nx ~ Normal(m, 1)\n"

HABITS = [
    ("x ~ normal(0, 1)", "1:5", "Normal(mean, sd)"),
    ("x ~ dnorm(0, 1)", "1:5", "precision="),
    ("x ~ dexp(1)", "1:5", "Exponential(rate)"),
    ("x ~ gamma(1, 1)", "1:5", "Gamma(shape="),
    ("x ~ Exp(1)", "1:5", "Exponential(rate)"),
    ("x ~ student_t(3, 0, 1)", "1:5", "StudentT("),
    ("x ~ stats.norm(0, 1)", "1:10", "no module"),
    ("x ~ Normal(0, 1);", "1:17", "leave out the ;"),
    ("x ~ Normal(0, 1) T[0,]", "1:18", "Truncated("),
    ("x <- 5", "1:3", "write ="),
    ("y = c(1, 2)", "1:5", "[1, 2]"),
    ("y = 1:10", "1:6", "1..10"),
    ("y = [1, NA]", "1:9", "missing value"),
    ("y = d$height", "1:6", "column("),
    ("y = [1, 0; 0, 1]", "1:10", "list of rows"),
    ("y = 5 % 2", "1:9", "remainder"),
    ("y = 1 // why", "1:8", "#"),
    ("model {\n}", "1:7", "one statement a line"),
    ("real<lower=0> s", "1:5", "one statement a line"),
    ("for (i in 1:3) {}", "1:1", "for i in 2..10"),
    ("import scipy", "1:8", "no imports"),
    ("y | m ~ Normal(m, 1)", "1:3", "leave out the condition"),
    ("x = Normal(0, 1)\nask mean(x)", "2:5", "with ~"),
    (X + "ask P(x > 0 & x < 1)", "2:13", "`and`"),
    (X + "ask P(x > 1 || x < 0)", "2:14", "`or`"),
    (X + "ask P(|x| > 1)", "2:9", "abs(x)"),
    (X + "ask P(x =< 1)", "2:10", "<="),
    (X + "ask E[x]", "2:5", "E(…)"),
    (X + "ask interval(x, level=0.9)", "2:17", "leave out level="),
    (X + "P(x > 0)", "2:2", "`ask`"),
]
SLIPS = [
    ("sigma = 1\nask sigam", "2:5", "Did you mean sigma?"),
    ("x ~ Normla(0, 1)", "1:5", "Did you mean Normal?"),
    (X + "aks mean(x)", "2:5", "Did you mean ask?"),
    ("height ~ Normal(0, 1)\ndata hieght = 1", "2:6", "Did you mean height?"),
    (COIN + 'ask P(c = "baised")', "2:7", 'Did you mean "biased"?'),
    (COIN + 'ask pdf(c, "fiar")', "2:5", 'Did you mean "fair"?'),
    (COIN + "ask P(c = fair)", "2:11", '"fair" in quotes'),
    (COIN + "ask P(c = 1)", "2:7", '"fair"'),
    ("symbol a: postive", "1:11", "Did you mean positive?"),
    ("a = b\nb = 1", "1:5", "defined on line 2"),
    (X + "x = 1", "2:1", "data x = "),
    ("x ~ Normal(x, 1)", "1:12", "itself"),
    ("x ~ Density(x, 0, x)", "1:19", "itself"),
    ("x[0] ~ Normal(0, 1)", "1:1", "count from 1"),
    ("ask [1, 2][0]", "1:5", "count from 1"),
    ("x ~ Normal(0, 1\nask mean(x)", "1:11", "never closed"),
    ("x ~ Normal(0,\ny ~ Normal(0, 1))", "1:11", "never closed"),
    ("y = [1, 2)", "1:10", "needs ]"),
    ('title "open', "1:7", "quotes"),
    ("y = 2x", "1:6", "2*x"),
    ("y = 1 +", "1:8", "value is missing"),
    ("y = 1 if true", "1:14", "else"),
    ("in = 1", "1:1", "reserved"),
    ("true = 1", "1:1", "reserved"),
    ("y = 1/0", "1:5", "divides by zero"),
    ("y = log([1, 0])", "1:5", "entry 2"),
    ("y = [1, 2] + [1, 2, 3]", "1:5", "2 and 3"),
    ("b ~ Bernoulli(1/2)\ny = [1, 2] if b else [1, >=2]", "2:5", "data line"),
    ("ask mode(inf)", "1:5", "random variable"),
    ("w ~ Dirichlet([[[1], [2]], 3])", "1:15", "index it first"),
    (MEAN + "data x = summary(n=2, mean=inf)", "3:10", "finite"),
    (X + 'ask interval(x, "a")', "2:5", "labels"),
    ("# nothing", "1:1", "no model"),
    (X + "z = 2*x\ndata z = 1", "3:1", "given z"),
    (X + "z = x\ndata z = 1", "3:1", "given z"),
    (MEAN + "data m = 1", "3:1", "given m"),
    (X + "plot cdf(x | x > 0)", "2:1", "given line"),
]
TWO_READINGS = [
    ("x ~ Normal(0, 2^2)", "var=2^2", "sd=2^2"),
    ("s = 2\nx ~ Normal(0, s^2/4)", "var=s^2/4", "sd=s^2/4"),
    ("σ² ~ Exponential(1)\nx ~ Normal(0, σ²)", "var=σ2", "sd=σ2"),
    ("x ~ LogNormal(0, 2^2)", "sigma=sqrt(2^2)", "sigma=2^2"),
    ("x ~ Gamma(2, 3)", "rate=3", "scale=3"),
    ("y = [1,000]", "1000", "1, 000"),
    ("y = [950, 1,234]", "1234", "1, 234"),
    ("y = [7,5, 8,1]", "7.5", "7, 5"),
    ("y = [1, 2\n -3]", "2, -3", "2 - 3"),
    ("y = 2·5", "*", "decimal point"),
    ("y = 0...5", "1..10", "0..0.5"),
    ("y ~ Categorical([[1, 2], [3, 4]])", "each row", "each column"),
    (X + "ask P(x in [0, 1])", "list of values", "in 0..1"),
    (X + "given x = [1, 2]", "x in [1, 2]", "data x = [1, 2]"),
    ("d ~ Poisson(1)\nask P(d = [1, 2])", "d in [1, 2]", "data d"),
    ("d ~ Poisson(1)\nask P(d = 2 or 1)", "x = 1 or x = 2", "x in [1, 2]"),
    ("b[2] ~ Bernoulli(1/2)\ngiven b != [1, 1]", "not b = [1, 1]", "sum(b = [1, 1]) = 0"),
    ("x[2] ~ Normal(0, 1)\nask P(x < 0 or x > 1)", "each element", "the same one"),
    ("y = [5, 6]\nask sd(y)", "random variables", "stdev(y)"),
    ("y = [5, 6]\nask y[y > 4]", "filtered", "if y > 0"),
]


def fault(text):
    with pytest.raises(InputError) as caught:
        bs.loads(text, name="m.bayes").answers()
    return str(caught.value)


@pytest.mark.parametrize(("text", "place", "advice"), HABITS + SLIPS)
def test_a_fault_has_its_place_and_advice(text, place, advice):
    message = fault(text)
    assert message.startswith(f"m.bayes:{place}: ") and advice in message


@pytest.mark.parametrize(("text", "one", "other"), TWO_READINGS)
def test_what_has_two_readings_is_refused_with_both(text, one, other):
    message = fault(text)
    assert one in message and other in message


SWITCH = "wet ~ Bernoulli(3/4)\nb[2] ~ Bernoulli(1/2)\nx ~ Binomial(2, 1/2 if wet else 1/4)\nmany = x > 1\nask "


@pytest.mark.parametrize(
    ("query", "bare"),
    [
        ("var(mean(x | wet))", "wet"),
        ("entropy(x | wet)", "wet"),
        ("entropy(x | x > 0, (wet))", "wet"),
        ("prior(entropy(x | wet))", "wet"),
        ("mean(1 + prior(P(x = 1 | wet)))", "wet"),
        ("P(wet | x > mean(x | b[1]))", "b[1]"),
        ("entropy(wet | many)", "many"),
        ("entropy(x | b)", "b"),
        ("entropy(x | 1 - wet)", "(1 - wet)"),
    ],
)
def test_a_bare_switch_is_refused_where_the_books_mean_the_variable(query, bare):
    message = fault(SWITCH + query)
    assert f"{bare} = 1" in message and f"each {bare}" in message
    before, _, after = query.rpartition(bare.strip("()"))
    assert bs.loads(f"{SWITCH}{before}{bare} = 1{after}").answers()[0].refusal is None


@pytest.mark.parametrize(
    "query",
    ["mean(x | wet)", "prior(mean(x | wet))", "P(x < 3) * mean(x | wet)", "mean(mean(x | wet and b[1]))"],
)
def test_elsewhere_a_switch_is_an_event(query):
    assert bs.loads(SWITCH + query).answers()[0].exact == 1


def test_nothing_in_a_file_is_run(tmp_path):
    marker = tmp_path / "marker"
    code = f"open('{marker}', 'w')"
    assert "no function" in fault(f'ask open("{marker}", "w")')
    (tmp_path / "d.csv").write_text(f'name\n"{code}"\n')
    text = f'title "{code}"\nc ~ Categorical({{"{code}": 1, "b": 1}})\ngiven c = column("d.csv", "name")[1]\nask pmf(c)'
    assert bs.loads(text, folder=tmp_path).answers()[0].as_json()["exact"][code] == "1"
    assert not marker.exists()


def test_the_command_reports_a_fault_with_status_2(tmp_path, capsys):
    (path := tmp_path / "m.bayes").write_text("\nx <- 5\n")
    assert main(["solve", str(path)]) == 2
    assert capsys.readouterr().err.startswith(f"{path}:2:3: ")

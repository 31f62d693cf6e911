"""The source of written/general-equations: the equations of `bayessym.equations`, with a few words on each."""

import sympy

from bayessym import equations as eq
from bayessym.writing.document import Document
from bayessym.writing.page import Math, Page, Paragraph, Statements
from bayessym.writing.typeset import Typesetter

SECTIONS = [
    (
        "The product rule.",
        "The chance that two events both happen is the chance of one, times the chance of the other given it.",
        eq.product_rule(),
    ),
    (
        "Bayes' theorem.",
        "Let exactly one of $B_1, \\dots, B_k$ happen. Equate the two lines above and divide by $P(A)$, which is the "
        "sum of the second over all cases. Here $P(B_i)$ is the prior, $P(A \\mid B_i)$ the likelihood, and "
        "$P(B_i \\mid A)$ the posterior.",
        [eq.total_probability(), eq.bayes_theorem()],
    ),
    (
        "The mixture predictive.",
        "Each case has its own distribution for a new draw $x$. Weight each by that case's posterior.",
        [eq.mixture_predictive()],
    ),
    (
        "Independent draws.",
        "Now let the unknown be a parameter $\\theta$, and the data $X = (x_1, \\dots, x_N)$. Both $x$ and $\\theta$ "
        "may be vectors; every integral then runs over all of $\\theta$, and always over the prior's support.",
        [eq.likelihood()],
    ),
    (
        "Evidence and posterior.",
        "The sum over cases becomes an integral. It has a closed form only for some families, such as the normal.",
        [eq.evidence(), eq.posterior()],
    ),
    (
        "The posterior predictive.",
        "By the product rule $p(x, \\theta \\mid X) = p(x \\mid \\theta, X)\\,p(\\theta \\mid X)$. Given $\\theta$, a "
        "new draw does not depend on $X$, so the first factor is $p(x \\mid \\theta)$. Integrate $\\theta$ out:",
        [eq.posterior_predictive()],
    ),
    (
        "Censoring.",
        "Of $n$ units, $r$ are measured, and the others are known only to be at least $w$. Each of those contributes "
        "its chance of surviving to $w$, and the binomial coefficient counts the ways to choose which were measured.",
        [eq.censored_likelihood()],
    ),
    (
        "The censored normal.",
        "For a normal with mean $\\mu$ and standard deviation $\\sigma$, the survival term has a closed form.",
        eq.censored_normal_likelihood(),
    ),
]


class GeneralEquations(Document):
    def pages(self) -> list[Page]:
        page = Page(Typesetter(), "The general equations")
        for heading, text, equations in SECTIONS:
            runs = [Math(piece) if j % 2 else piece for j, piece in enumerate(text.split("$"))]
            page.show(Paragraph(runs, [heading]))
            page.show(Statements([(sympy.latex(one.lhs), "=", page.t(one.rhs)) for one in equations]))
        return [page]

"""The source of written/general-equations: the equations of `bayessym.equations`, with the words of the .toml file."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import sympy

from bayessym import equations as eq
from bayessym.algebra.special import Phi
from bayessym.writing.document import Document
from bayessym.writing.page import Displays, Page, Statements
from bayessym.writing.typeset import Typesetter


def censored_normal() -> sympy.Eq:
    """The closed form, with the survival term as Φ, which is how every other page has it."""
    equation = eq.censored_normal_likelihood()[-1]
    (tail,) = equation.atoms(sympy.erfc)
    return equation.xreplace({tail / 2: Phi((eq.mu - eq.w) / eq.sigma)})


EQUATIONS = {
    "product_rule": eq.product_rule(),
    "total_probability": [eq.total_probability()],
    "bayes_theorem": [eq.bayes_theorem()],
    "mixture_predictive": [eq.mixture_predictive()],
    "likelihood": [eq.likelihood()],
    "evidence": [eq.evidence()],
    "posterior": [eq.posterior()],
    "posterior_predictive": [eq.posterior_predictive()],
    "censored": [eq.censored_likelihood()],
    "censored_normal_integral": eq.censored_normal_likelihood()[:1],
    "censored_normal": [censored_normal()],
}


@dataclass(repr=False)
class GeneralEquations(Document):
    lang: str = "en"

    def pages(self) -> list[Page]:
        prose = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))[self.lang]
        page = Page(Typesetter(lang=self.lang), prose["title"])
        displays = {
            name: Displays([Statements([(sympy.latex(one.lhs), "=", page.t(one.rhs)) for one in equations])])
            for name, equations in EQUATIONS.items()
        }
        for heading, text in prose["sections"].items():
            page.heading([heading])
            page.put(page.pieces(text, displays))
        return [page]

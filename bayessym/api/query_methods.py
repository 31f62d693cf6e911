"""The queries of the language, as methods of a posterior."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bayessym.answer import Answer
from bayessym.derived import QUERIES
from bayessym.errors import suggestion
from bayessym.language.values import ByVariable, Operand
from bayessym.objects import Conditions


class QueryMethods:
    """Each method only names its query and its arguments. A subclass answers them, in `_query`."""

    def _query(self, name: str, args: Sequence[Operand], given: Conditions, over: Operand | None = None) -> Answer:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Callable[..., Answer]:
        """Every query of the language is a method, such as `bayes_factor`, `fisher`, `information` and `kl`."""
        if name not in QUERIES or name == "for":
            raise AttributeError(f"a Posterior has no {name}.{suggestion(name, dir(self))}")

        def method(*args: Operand, given: Conditions = None) -> Answer:
            return self._query(name, args, given)

        method.__name__, method.__doc__ = name, QUERIES[name].function.__doc__
        return method

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *QUERIES} - {"for"})

    def P(self, event: Operand, given: Conditions = None) -> Answer:
        return self._query("P", [event], given)

    def pmf(self, *xs: Operand, given: Conditions = None) -> Answer:
        """The table of discrete variables, or its formula where the support is infinite."""
        return self._query("pmf", xs, given)

    def posterior(self, *xs: Operand, given: Conditions = None) -> Answer:
        """The density's formula, with the named distribution as the answer's `distribution` if it is one."""
        return self._query("posterior", xs, given)

    def mean(self, x: Operand, given: Conditions = None) -> Answer:
        return self._query("mean", [x], given)

    E = mean

    def var(self, x: Operand, given: Conditions = None) -> Answer:
        return self._query("var", [x], given)

    def sd(self, x: Operand, given: Conditions = None) -> Answer:
        return self._query("sd", [x], given)

    def cov(self, x: Operand, y: Operand, given: Conditions = None) -> Answer:
        return self._query("cov", [x, y], given)

    def corr(self, x: Operand, y: Operand, given: Conditions = None) -> Answer:
        return self._query("corr", [x, y], given)

    def entropy(self, x: Operand, given: Conditions = None, *, joint_with: Sequence[Operand] = ()) -> Answer:
        """In nats. A variable in `given` is averaged over."""
        return self._query("entropy", [x, *joint_with], given)

    def pdf(self, x: Operand, at: Operand, given: Conditions = None) -> Answer:
        return self._query("pdf", [x, at], given)

    def cdf(self, x: Operand, at: Operand, given: Conditions = None) -> Answer:
        return self._query("cdf", [x, at], given)

    def quantile(self, x: Operand, p: Operand, given: Conditions = None) -> Answer:
        return self._query("quantile", [x, p], given)

    def median(self, x: Operand, given: Conditions = None) -> Answer:
        return self._query("median", [x], given)

    def interval(self, x: Operand, probability: Operand = 0.95, given: Conditions = None) -> Answer:
        """The equal-tailed interval."""
        return self._query("interval", [x, probability], given)

    def hdi(self, x: Operand, probability: Operand = 0.95, given: Conditions = None) -> Answer:
        """The shortest single interval."""
        return self._query("hdi", [x, probability], given)

    def mode(self, x: Operand, given: Conditions = None) -> Answer:
        """The marginal mode."""
        return self._query("mode", [x], given)

    def map(self, x: Operand, given: Conditions = None) -> Answer:
        """x at the joint mode of the unknowns, as they were declared."""
        return self._query("map", [x], given)

    def mle(self, x: Operand, given: Conditions = None, *, over: Operand | None = None) -> Answer:
        """x at the maximum of the likelihood. With `over`, every unknown that is not listed there is integrated out."""
        return self._query("mle", [x], given, over)

    def evidence(self, given: Conditions = None) -> Answer:
        """The probability or density of the observations, every constant included."""
        return self._query("evidence", [], given)

    def log_joint(self, point: ByVariable | None = None, /, **named: Operand) -> Answer:
        """Log prior plus log likelihood at a point, every constant included."""
        return self._query("log_joint", [{**(point or {}), **named}], None)

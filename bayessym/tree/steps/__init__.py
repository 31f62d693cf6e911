"""The kinds of step. Each has one sentence in every catalogue of `writing/`, under its own name.

The sentence has a place for each field, so it is printed with its displays or not at all.
"""

from bayessym.tree.steps.answers import *
from bayessym.tree.steps.base import *
from bayessym.tree.steps.bayes import *
from bayessym.tree.steps.choices import *
from bayessym.tree.steps.defined_queries import *
from bayessym.tree.steps.finite import *
from bayessym.tree.steps.laws import *
from bayessym.tree.steps.likelihood import *
from bayessym.tree.steps.maxima import *
from bayessym.tree.steps.means import *
from bayessym.tree.steps.normal_vectors import *
from bayessym.tree.steps.quantiles import *
from bayessym.tree.steps.spread import *
from bayessym.tree.steps.standard_facts import *

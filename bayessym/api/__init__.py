"""What a Python caller starts from."""

from bayessym.api.loading import check, load, loads
from bayessym.api.posteriors import Posterior

__all__ = ["Posterior", "check", "load", "loads"]

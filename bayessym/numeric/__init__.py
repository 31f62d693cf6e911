"""Digits for what the exact rules leave: nested quadrature in Arb, roots and maxima, and the mpmath engine."""

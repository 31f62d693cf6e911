"""Polynomials that stand in for a likelihood over many rows."""

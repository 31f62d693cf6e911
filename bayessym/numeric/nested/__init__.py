"""Nested one-dimensional quadrature in balls, with estimated errors. docs/accuracy.md has the method."""

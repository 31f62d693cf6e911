"""Roots, maxima and shortest intervals in numbers."""

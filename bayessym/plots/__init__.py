"""Figures of distributions."""

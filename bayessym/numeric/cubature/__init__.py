"""Integrals over three to eight variables, to a few digits, by lattice rules in doubles. Start at `refinement.py`."""

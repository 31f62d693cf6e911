"""Answers without their working: as terminal text, as SymPy source and as LaTeX."""

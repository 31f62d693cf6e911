"""Pages: the tree of a solution in words and LaTeX. Nothing here solves."""

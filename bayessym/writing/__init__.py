"""Writing results for people: the terminal, derivations in LaTeX, Markdown and HTML, and figures."""

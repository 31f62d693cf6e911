"""Turning pages into LaTeX, Markdown and HTML. Each format escapes the user's text in its own way."""

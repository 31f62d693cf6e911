"""The `.bayes` file language: a thin layer over the Python objects. No text in a file is ever run as code."""

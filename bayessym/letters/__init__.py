"""Models whose vectors and matrices are letters, of sizes that may be letters too. See docs/matrices.md."""

"""Rules that remove unknowns exactly. Each returns a Step, and the rest is left as an integral."""

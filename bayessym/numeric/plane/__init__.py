"""Proving a double integral: its rectangles, their tails, their tiles and the sum. docs/proofs.md has the argument."""

"""Single integrals and sums with proved errors. docs/proofs.md has the argument."""

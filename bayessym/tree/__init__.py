"""What a worked derivation is made of: formulas, displays and typed steps. Nothing here computes or prints."""

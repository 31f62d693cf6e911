"""Showing that an integral has no hidden mass or pole, or that it diverges."""

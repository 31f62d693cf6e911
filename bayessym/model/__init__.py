"""Random variables, observations, and the product of factors that they make."""

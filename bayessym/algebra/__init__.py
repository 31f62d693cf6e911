"""The expressions that models are made of, and bounded algebra on them. Nothing here knows about probability."""

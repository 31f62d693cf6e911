"""Independent draws from a posterior: the solver's steps, run backwards."""

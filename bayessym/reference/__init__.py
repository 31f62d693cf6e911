"""Reference values for other implementations: reference files, checks of draws, and log densities."""

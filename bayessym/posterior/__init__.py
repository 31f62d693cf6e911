"""Questions about a model, and their answers. Each is a ratio of two integrals, or a root or maximum of one."""

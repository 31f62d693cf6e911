"""The textbook route to each answer, as a tree of steps that has been checked."""

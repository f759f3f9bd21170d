"""Really run an algorithm, and say what happened from the iterates alone."""

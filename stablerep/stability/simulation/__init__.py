"""Run an algorithm, and judge the outcome from its iterates alone, never from eigenvalues."""

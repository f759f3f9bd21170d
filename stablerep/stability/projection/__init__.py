"""Reduce features, with a Problem or a Batch, to the d × d matrices that give the verdicts."""

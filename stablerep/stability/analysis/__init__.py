"""Verdicts, errors, TD runs and bounds for given features."""

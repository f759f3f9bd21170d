"""Saved artifacts in, matplotlib figures out."""

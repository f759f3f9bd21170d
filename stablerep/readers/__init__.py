"""Readers that turn files and environments into problems, batches and features."""

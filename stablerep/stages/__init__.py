"""The pipeline: specs in, artifacts out."""

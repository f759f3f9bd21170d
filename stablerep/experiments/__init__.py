"""The stages: specs in, artifacts out."""

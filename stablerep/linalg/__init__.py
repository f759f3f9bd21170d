"""Linear algebra that knows nothing of decision processes."""

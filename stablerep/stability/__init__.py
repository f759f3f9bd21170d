"""Whether an algorithm converges on given features, how a run then goes, and what to change."""

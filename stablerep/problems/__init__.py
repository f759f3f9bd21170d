"""Policy-evaluation problems: the type, its sources, and samples from it."""

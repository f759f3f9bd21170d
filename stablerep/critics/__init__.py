"""Deep critics, in NumPy alone: their values against the rewards, and their last layer."""

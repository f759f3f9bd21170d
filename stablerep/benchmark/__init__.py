"""The benchmark: entrants get a model or a log, and are scored on the true problem."""

"""What the learners that generalise see of each state."""

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Matrix
from stablerep.methods.learned.learners import Data


def standardised(data: Data) -> Matrix:
    """Return a flat row for each state. A coordinate has mean 0 and variance 1, or is all 0."""
    if data.observations is None:
        raise InputError("the problem has no observations.")
    rows = data.observations.reshape(len(data.policy), -1).astype(np.float64)
    # Rounding can leave a constant coordinate a standard deviation that is not 0.
    spreads = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), np.inf)
    return np.asarray((rows - rows.mean(axis=0)) / spreads)

import numpy as np


def picky(problem, d):
    assert d == 2
    return np.ones(problem.size)

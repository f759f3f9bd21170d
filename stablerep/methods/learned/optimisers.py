"""Optimisers for gradients that touch few rows of a table.

A step takes the numbers of the touched rows, which may repeat, one gradient row for each, and one
step size per seed. The first axis is the seed, and each seed owns an equal part of the table.
"""

import math

import numpy as np
from scipy.linalg.blas import daxpy

from stablerep.linalg.arrays import Array, Indices, Matrix, Stack, Vector


class Sgd:
    """Plain SGD or, given the `curvature` of the loss in one row, the `rowwise` optimiser.

    That divides a row's step by its curvature and its count in the batch. With an identity head, a
    step size of 1 then moves a row to the mean of its targets, whatever the batch size and d.
    """

    def __init__(self, table: Matrix, curvature: float | None = None) -> None:
        self._flat, self._curvature = table.reshape(-1), curvature
        self._entries = np.arange(table.size).reshape(table.shape)

    def step(self, rows: Indices, gradient: Stack, step_sizes: Vector) -> None:
        if self._curvature:
            gradient = gradient / np.bincount(rows.ravel())[rows, None]
            step_sizes = step_sizes / self._curvature
        change = gradient * -step_sizes[:, None, None]
        np.add.at(self._flat, self._entries.take(rows, 0).ravel(), change.ravel())


class Adam:
    """Adam (Kingma and Ba, 2015) exactly: untouched rows keep moving on their momentum.

    The moments are stored divided by βᵗ, so their decay costs nothing, and √v changes only in the
    touched rows. That leaves three passes over the table per step, none with a square root.
    """

    BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
    REBASE = 256  # steps between rescalings of the stored moments, long before 1/βᵗ can overflow

    def __init__(self, table: Matrix) -> None:
        self._table, self._count = table, 0
        self._first, self._second, self._root, self._sums, self._work = (
            np.zeros_like(table) for _ in range(5)
        )
        self._entries = np.arange(table.size).reshape(table.shape)
        self._row = np.dtype((np.void, table[0].nbytes))

    def step(self, rows: Indices, gradient: Stack, step_sizes: Vector) -> None:
        self._count += 1
        age = (self._count - 1) % self.REBASE + 1
        decay1, decay2 = self.BETA1**age, self.BETA2**age

        np.add.at(self._sums.reshape(-1), self._entries.take(rows, 0).ravel(), gradient.ravel())
        total = self._sums.take(rows, 0)
        self._put(self._sums, rows, np.zeros(total.shape[-1]))
        self._put(self._first, rows, self._first.take(rows, 0) + (1 - self.BETA1) / decay1 * total)
        total *= total
        total *= (1 - self.BETA2) / decay2
        total += self._second.take(rows, 0)
        self._put(self._second, rows, total)
        self._put(self._root, rows, np.sqrt(total))

        unbias = math.sqrt(decay2 / (1 - self.BETA2**self._count))
        work = np.add(self._root, self.EPSILON / unbias, out=self._work)
        np.divide(self._first, work, out=work)
        rates = step_sizes * (decay1 / (1 - self.BETA1**self._count) / unbias)
        share = work.size // len(rates)
        for seed, rate in enumerate(rates.tolist()):  # in place: table −= rate · work
            daxpy(work.ravel(), self._table.ravel(), share, -rate, seed * share, 1, seed * share, 1)

        if age == self.REBASE:
            for moment, decay in ((self._first, decay1), (self._second, decay2)):
                moment *= decay
                moment[np.abs(moment) < 1e-200] = 0.0  # subnormal numbers are very slow
            np.sqrt(self._second, out=self._root)

    def _put(self, table: Matrix, rows: Indices, values: Array) -> None:
        # table[rows] = values, three times faster with each row seen as one item.
        table.view(self._row).put(rows, values.view(self._row))

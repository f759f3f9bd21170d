"""`check` and `Monitor` on wide and sparse features, against one product and `eigvals`."""

import time
import tracemalloc
from unittest import mock

import numpy as np
import scipy.sparse

from stablerep import Monitor, check
from stablerep.problems.batch import Batch
from stablerep.stability.analysis import discount
from stablerep.stability.projection.data import DataSource
from stablerep.stability.projection.project import project
from tests.benchmarks.peers import race, row
from tests.support import wide

DISCOUNT, CLOCK = 0.99, time.process_time


def plain(phi, next_phi):
    phi, next_phi = phi.astype(np.float64), next_phi.astype(np.float64)
    matrix = phi.T @ (phi - DISCOUNT * next_phi) / phi.shape[0]
    return np.linalg.eigvals(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)


def against_plain(name, phi, next_phi):
    (ours, found), (peer, values) = race(
        lambda: check(phi, next_phi, discount=DISCOUNT), lambda: plain(phi, next_phi), 2, CLOCK
    )
    start = CLOCK()
    found.to_dict()
    whole = ours + CLOCK() - start
    # The plain route leaves the null space as eigenvalues of rounding size.
    margin = values[np.argsort(-np.abs(values))[: found.rank]].real.min()
    assert abs(found.margin / margin - 1) < 1e-6
    agreement = f"{found.verdict}, margins within {abs(found.margin / margin - 1):.0e}"
    row(f"verdict, {name}; product and `eigvals`", ours, peer, agreement)
    row(f"every key, {name}", whole, peer, "")


def sweep_against_march(name, phi, next_phi):
    """The sweep over frequencies is a second way to the critical discount, and has to pay."""
    system = project(DataSource.of(Batch.of(phi=phi, next_phi=next_phi), DISCOUNT))

    def marched():
        with mock.patch.object(discount, "MARCHED_RANK", system.rank):
            return discount.critical_discount(system)

    (ours, found), (peer, whole) = race(
        lambda: discount.critical_discount(system), marched, 2, CLOCK
    )
    assert abs(found - whole) < 1e-7
    agreement = f"within {abs(found - whole):.0e}"
    row(f"critical discount, {name}; our march alone", ours, peer, agreement)


def monitor_against_check(name, phi, next_phi, length):
    def monitored():
        monitor = Monitor(DISCOUNT)
        for first in range(0, phi.shape[0], length):
            monitor.update(phi[first : first + length], next_phi[first : first + length])
        return monitor.check()

    (ours, found), (peer, whole) = race(
        monitored, lambda: check(phi, next_phi, discount=DISCOUNT), 2, CLOCK
    )
    assert (found.verdict, found.rank) == (whole.verdict, whole.rank)
    agreement = f"margins within {abs(found.margin / whole.margin - 1):.0e}"
    row(f"`Monitor`, {name} in batches of {length:,}; `check`", ours, peer, agreement)


def peak_of(phi, next_phi):
    tracemalloc.start()
    start, found = CLOCK(), check(phi, next_phi, discount=DISCOUNT)
    seconds, peak = CLOCK() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.verdict, found.positive_definite) == ("stable", True)
    work = f"on-policy tiles, {phi.shape[1]:,} columns"
    print(f"| {work} | {seconds:.3g} s | | | stable at rank {found.rank:,}; {peak / 1e9:.2f} GB |")


def run():
    for width in (1_024, 2_048):
        against_plain(f"10,000 × {width:,} ReLU", *wide.relu(10_000, width))
    sweep_against_march("10,000 × 1,024 ReLU", *wide.relu(10_000, 1_024))
    tiles = wide.tile_coding(100_000)
    against_plain("100,000 × 1,536 tiles, on policy", *tiles)
    against_plain("100,000 × 1,536 tiles, off policy", *wide.tile_coding(100_000, pull=1))
    against_plain("100,000 × 1,568 tiles, drifting", *wide.drifting_tiles(100_000))
    monitor_against_check("the tiles", *tiles, 1_000)
    repeated = (np.hstack([side, side[:, :1]]) for side in wide.relu(100_000, 255))
    monitor_against_check("100,000 × 256 with a repeated column", *repeated, 256)
    peak_of(*tiles)
    peak_of(*wide.tile_coding(100_000, tilings=16, side=16))

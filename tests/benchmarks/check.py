"""`check` on 10⁶ × 256 float32 features on disk, against ΦᵀΦ and ΦᵀΦ′ alone."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from stablerep.cli.inputs import opened
from stablerep.settings import ProblemSettings
from stablerep.stability.algorithms.td import TD
from stablerep.stability.analysis.diagnosis import diagnose
from stablerep.stability.projection.project import project
from tests.benchmarks.peers import race, row

ROWS, WIDTH, CHUNK, DISCOUNT = 1_000_000, 256, 8_192, 0.99


def write(folder):
    """ReLU features of a noisy linear system that drifts away from the data."""
    rng = np.random.default_rng(0)
    layer = rng.standard_normal((32, WIDTH), dtype=np.float32)
    states = rng.standard_normal((ROWS, 32), dtype=np.float32)
    np.save(folder / "phi.npy", np.maximum(states @ layer, 0))
    states = 0.9 * states + 0.5 * rng.standard_normal(states.shape, dtype=np.float32) + 0.1
    np.save(folder / "next_phi.npy", np.maximum(states @ layer, 0))


def bare_products(folder):
    phi, next_phi = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("phi", "next_phi"))
    gram = cross = 0
    for first in range(0, ROWS, CHUNK):
        here, there = (array[first : first + CHUNK].astype(np.float64) for array in (phi, next_phi))
        gram, cross = gram + here.T @ here, cross + here.T @ there
    return gram, cross


def check_folder(folder):
    """Do what `stablerep check --json` does, which reads every key."""
    with opened(folder, ProblemSettings(discount=DISCOUNT), None, print) as (source, _):
        found = diagnose(project(source), TD())
    found.to_dict()
    return found


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder)
        (ours, found), (peer, (gram, cross)) = race(
            lambda: check_folder(folder), lambda: bare_products(folder), rounds=3
        )
        tracemalloc.start()
        check_folder(folder)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    gap = abs(found.margin / np.linalg.eigvals((gram - DISCOUNT * cross) / ROWS).real.min() - 1)
    assert gap < 1e-8
    assert peak < 1e9
    agreement = f"{found.verdict}, margins within {gap:.0e}; {peak / 1e6:.0f} MB allocated"
    row("`check` from disk; two bare products", ours, peer, agreement)

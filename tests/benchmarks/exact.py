"""The whole `exact` sweep in process, against plain dense NumPy and SciPy."""

import time
from dataclasses import replace

import numpy as np
import scipy.linalg

from stablerep import load_problem
from stablerep.methods import TABLE_1
from stablerep.paper.exact.compute import score_method
from tests.benchmarks.peers import race, row
from tests.support.cases import dense

D, METHODS = 40, [name for name in TABLE_1 if name != "pvf"]
COLUMNS = "margin", "projection_error", "td_error", "invariance_error"


def plain_bases(p, xi, r, discount):
    """One textbook decomposition per method."""
    root = np.sqrt(xi)[:, None]
    white = root * p / root.T
    for name, ceiling in (("laplacian", np.inf), ("safe-laplacian", 1 / discount)):
        values, vectors = np.linalg.eigh((white + white.T) / 2)
        yield name, vectors[:, values < ceiling][:, ::-1] / root
    yield "svd", np.linalg.svd(white)[0] / root
    yield "successor-svd", np.linalg.svd(np.linalg.inv(np.eye(len(p)) - discount * white))[0] / root
    form, vectors = scipy.linalg.schur(p)
    place = 0
    while place < D:
        pairs = np.abs(np.diag(form, 1) * np.diag(form, -1))
        best = place + np.argmax((np.diag(form) ** 2 + np.r_[pairs, 0])[place:])
        form, vectors, _ = scipy.linalg.lapack.dtrexc(form, vectors, best + 1, place + 1, 1, 1, 1)
        place += 1 + (form[place + 1, place] != 0)
    yield "schur", np.linalg.qr(root * vectors[:, :D])[0] / root
    powers, arnoldi = [r], (r / np.sqrt(xi @ r**2))[:, None]
    for _ in range(D - 1):
        powers.append(p @ powers[-1])
        vector = p @ arnoldi[:, -1]
        for _ in range(2):
            vector -= arnoldi @ (arnoldi.T @ (xi * vector))
        arnoldi = np.column_stack([arnoldi, vector / np.sqrt(xi @ vector**2)])
    yield "krylov", np.column_stack(powers)
    yield "orthogonal-krylov", arnoldi


def plain_sweep(p, xi, r, discount):
    root, rows = np.sqrt(xi), {}
    q = np.linalg.solve(np.eye(len(p)) - discount * p, r)
    table = q.reshape(-1, 4)
    truth = table >= table.max(axis=1, keepdims=True) - 1e-9 * q.max()
    for name, basis in plain_bases(p, xi, r, discount):
        for d in range(1, D + 1):
            phi = basis[:, :d]
            margin = np.linalg.eigvals(
                phi.T @ (xi[:, None] * (phi - discount * (p @ phi)))
            ).real.min()
            span = np.linalg.qr(root[:, None] * phi)[0]
            image = root[:, None] * (p @ (span / root[:, None]))
            induced = span.T @ image
            estimate = span @ np.linalg.solve(np.eye(d) - discount * induced, span.T @ (root * r))
            table = (estimate / root).reshape(-1, 4)
            greedy = table >= table.max(axis=1, keepdims=True) - 1e-9 * np.abs(table).max()
            rows[name, d] = {
                "margin": margin,
                "policy_error": np.mean((greedy & ~truth).sum(axis=1) / greedy.sum(axis=1)),
                "projection_error": np.linalg.norm(root * q - span @ (span.T @ (root * q))),
                "td_error": np.linalg.norm(root * q - estimate),
                "invariance_error": np.linalg.norm(image - span @ induced, 2),
            }
    return rows


def own_sweep(problem):
    return [score_method(problem, range(1, D + 1), "auto", 0, method) for method in METHODS]


def run(rounds=15):
    problem = load_problem()
    arrays = dense(problem), problem.xi, problem.reward, problem.discount
    (ours, scored), (peer, plain) = race(
        lambda: own_sweep(replace(problem)),  # a copy, with nothing cached
        lambda: plain_sweep(*arrays),
        rounds=rounds,
        clock=time.process_time,
    )
    compared = 0
    for mine in (found for result in scored for found in result.rows):
        theirs = plain[mine["method"], mine["d"]]
        assert (theirs["margin"] > 0) == (mine["verdict"] == "stable")
        # The plain code halves a conjugate pair, and loses the span of long raw Krylov bases.
        if mine["rank"] == mine["d"] and (mine["method"] != "krylov" or mine["d"] <= 20):
            assert all(np.isclose(mine[c], theirs[c], rtol=1e-3, atol=1e-6) for c in COLUMNS), mine
            compared += 1
    agreement = f"280 verdicts; values within 0.1% on the {compared} rows that the peer can compute"
    row("`exact` sweep; dense NumPy and SciPy", ours, peer, agreement)

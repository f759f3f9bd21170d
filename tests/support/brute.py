"""Minibatch runs by brute force: every transition's own matrix, and d² × d² Kronecker products."""

from typing import NamedTuple

import numpy as np


class Table(NamedTuple):
    """Every transition, with the chance of drawing it and its ratio π/μ."""

    phi: np.ndarray
    next_phi: np.ndarray
    reward: np.ndarray
    chance: np.ndarray
    ratio: np.ndarray


def table(problem, phi, priority=1.0):
    """List each pair with each next state or ending, for features of pairs or of states."""
    states, actions = problem.policy.shape
    xi, moves = problem.xi * priority, problem.transitions.toarray()
    joint = xi[:, None] * np.column_stack([moves, np.maximum(1 - moves.sum(axis=1), 0)])
    pairs, following = np.nonzero(joint > 1e-15 * xi[:, None])
    if len(phi) == problem.size:
        here, ratio = phi[pairs], np.ones(len(pairs))
        there = np.einsum("sa,sad->sd", problem.policy, phi.reshape(states, actions, -1))
    else:
        visits = xi.reshape(states, actions).sum(axis=1)[pairs // actions]
        here, there = phi[pairs // actions], phi
        ratio = problem.policy.ravel()[pairs] * visits / xi[pairs]
    there, chance = np.vstack([there, 0 * there[0]]), joint[pairs, following]
    return Table(here, there[following], problem.reward[pairs], chance / chance.sum(), ratio)


class Moments:
    """z ← z + η(b̂ − Âz), for TD(0) with weight decay or, given a step ratio, for TDC."""

    def __init__(self, rows, discount, batch, decay=0.0, step_ratio=None):
        phi, size = rows.phi, rows.phi.shape[1]

        def outer(left, right):
            return rows.ratio[:, None, None] * left[:, :, None] * right[:, None, :]

        each = outer(phi, phi - discount * rows.next_phi) + decay * np.eye(size)
        sides = (rows.ratio * rows.reward)[:, None] * phi
        self.gram = phi.T @ (rows.chance[:, None] * phi)
        if step_ratio:
            correction, own = discount * outer(rows.next_phi, phi), step_ratio * outer(phi, phi)
            each = np.block([[each, correction], [step_ratio * each, own]])
            sides, self.gram = np.hstack([sides, step_ratio * sides]), np.pad(self.gram, (0, size))
        self.matrix = mean = np.tensordot(rows.chance, each, 1)
        self.fixed = np.linalg.solve(mean, rows.chance @ sides)
        kicks, eye = sides - each @ self.fixed, np.eye(len(mean))
        self.forcing = kicks.T @ (rows.chance[:, None] * kicks) / batch
        fourth = np.einsum("x,xij,xkl->ikjl", rows.chance, each, each, optimize=True)
        self.drift = np.kron(mean, eye) + np.kron(eye, mean)
        self.spread = (1 - 1 / batch) * np.kron(mean, mean) + fourth.reshape(eye.size, -1) / batch

    @property
    def largest_step(self):
        return 1 / np.abs(np.linalg.eigvals(np.linalg.solve(self.drift, self.spread))).max()

    def one_update(self, step):
        return np.eye(len(self.drift)) - step * self.drift + step**2 * self.spread

    def noise(self, step):
        limit = np.linalg.solve(self.drift - step * self.spread, step * self.forcing.ravel())
        return np.sqrt(self.gram.ravel() @ limit / (self.fixed @ self.gram @ self.fixed))

    def distance(self, step, updates):
        """Return the root-mean-square distance after so many updates from 0, without the noise."""
        start = np.outer(self.fixed, self.fixed).ravel()
        end = np.linalg.matrix_power(self.one_update(step), updates) @ start
        return np.sqrt(self.gram.ravel() @ end / (self.gram.ravel() @ start))


def numbers(run):
    """Return what a stable run says, for comparison with another."""
    assert run.verdict == "stable"
    return run.max_step_size, run.step_size, run.noise, run.updates

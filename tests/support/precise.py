"""Spans and margins in 400-bit arithmetic."""

import numpy as np
from flint import acb_mat, arb, arb_mat, ctx

ctx.prec = 400


def wide(matrix):
    return arb_mat(np.asarray(matrix, dtype=float).reshape(len(matrix), -1).tolist())


def factors(problem):
    return wide(problem.transitions.toarray()), wide(problem.choices.toarray())


def gram_schmidt(weights, columns):
    """Return the Ξ-orthonormalised columns, rounded to float64 only at the end."""
    root, done = [arb(w).sqrt() for w in weights], []
    for column in columns:
        vector = arb_mat([[r * x] for r, x in zip(root, column.entries(), strict=True)])
        for other in done:
            vector = (vector - other * (other.transpose() * vector)[0, 0]).mid()
        done.append((vector / (vector.transpose() * vector)[0, 0].sqrt()).mid())
    return np.array([[float(x) for x in v.entries()] for v in done]).T / np.sqrt(weights)[:, None]


def true_schur_basis(problem, d):
    """With 400 bits the eigenvectors are good enough, though their condition numbers reach 1e14."""
    moves, choices = factors(problem)
    values, vectors = acb_mat(choices * moves).eig(right=True, algorithm="approx")
    columns = []
    for k in sorted(range(len(values)), key=lambda k: -abs(complex(values[k]))):
        vector = [vectors[i, k] for i in range(len(values))]
        if abs(complex(values[k]).imag) < 1e-40:
            largest = max(vector, key=lambda x: abs(complex(x)))
            columns.append([(x / largest).real for x in vector])
        elif complex(values[k]).imag > 0:
            columns += [[x.real for x in vector], [x.imag for x in vector]]
    return gram_schmidt(problem.xi, [moves * arb_mat([[x] for x in c]) for c in columns[:d]])


def true_powers(problem, d):
    (moves, choices), powers = factors(problem), [wide(problem.reward)]
    while len(powers) <= d:
        powers.append(moves * (choices * powers[-1]))
    return powers


def true_margin(matrix):
    return min(float(value.real.mid()) for value in acb_mat(matrix).eig(algorithm="approx"))

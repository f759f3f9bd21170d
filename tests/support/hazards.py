"""Small cases that combine every numerical hazard, and their verdicts in exact arithmetic.

`python -m tests.support.hazards N` runs N of them, and prints how the verdicts compare.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat

from stablerep import Monitor, check
from tests.support import cases

KEYS = ("verdict", "whitened_verdict", "fqe_verdict", "positive_definite")


@dataclass
class Case:
    phi: np.ndarray  # of fractions, as are the next two
    next_phi: np.ndarray
    weight: np.ndarray
    discount: float
    dtype: type
    decades: int  # the columns' scales lie within 10^±decades
    found: object = None


def fractions(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array).tolist())


def rational(array):
    return fmpq_mat([[fmpq(x.numerator, x.denominator) for x in row] for row in array])


def draw(seed, form=np.asarray):
    """Return a case, judged by a model, by one batch or by merged monitors."""
    rng = np.random.default_rng(seed)
    rows, rank = rng.integers(2, 8), rng.integers(1, 5)
    base = rng.integers(-3, 4, (2 * rows, rank))
    base[0, 0] = 1 + abs(base[0, 0])
    sources = rng.integers(rank, size=rng.choice(4, p=[0.1, 0.5, 0.3, 0.1]))
    mixed = rng.integers(-2, 3, (rank, len(sources))) * (rng.random((rank, 1)) < 0.6)
    extra = np.where(rng.random(len(sources)) < 0.6, np.eye(rank, dtype=int)[:, sources], mixed)
    whole = np.hstack([base, base @ extra])  # dependent columns, some of them dead
    if rng.random() < 0.8:  # next features that leave the row space
        whole[rows:] += rng.integers(-2, 3, whole[rows:].shape) * (
            rng.random(whole[rows:].shape) < 0.4
        )
    decades = int(rng.choice([0, 2, 4, 6, 8]))
    radix, span = [(10, decades), (2, 3 * decades)][rng.integers(2)]
    powers = rng.choice([-span, span, rng.integers(-span, span + 1)], whole.shape[1])
    powers[rank:] = np.where(rng.random(len(sources)) < 0.8, powers[sources], powers[rank:])
    whole = (whole.astype(object) * [Fraction(radix) ** int(k) for k in powers])[
        :, rng.permutation(len(powers))
    ]
    dtype, discount = (
        [np.float64, np.float32][rng.random() < 0.3],
        rng.choice([0.53, 0.9, 0.99]).item(),
    )
    weight = 2.0 ** rng.integers(-12 * rng.integers(2), 1, rows)
    stored, route = whole.astype(float).astype(dtype), rng.integers(3)
    # The truth is that of the numbers as stored, unless rounding them has added directions.
    if rational(fractions(stored[:rows])).rank() == rational(whole[:rows]).rank():
        whole = fractions(stored)
    case = Case(whole[:rows], whole[rows:], fractions(weight), discount, dtype, decades)
    if route == 0:
        reach = rows * rng.integers(1, 3)  # whether the target also leads to unvisited states
        moves = np.zeros((2 * rows, 2 * rows))
        moves[:, :reach] = rng.multinomial(4, np.full(reach, 1 / reach), 2 * rows) / 4
        case.next_phi = fractions(moves[:rows]) @ whole
        problem = cases.chain(moves, xi=np.r_[weight, 0 * weight], discount=discount)
        case.found = check(form(stored), problem=problem)
        return case
    order = rng.permutation(np.tile(np.arange(rows), rng.choice([1, 1, 7, 500])))
    if route == 1:
        case.found = check(
            form(stored[order]), form(stored[rows + order]), weight=weight[order], discount=discount
        )
        return case
    monitors = [Monitor(discount), Monitor(discount)]
    for part in np.array_split(order, min(len(order), rng.integers(1, 6))):
        monitors[rng.integers(2)].update(
            form(stored[part]), form(stored[rows + part]), weight=weight[part]
        )
    case.found = monitors[0].merge(monitors[1]).check()
    return case


def in_right_half_plane(matrix):
    """Apply the Hurwitz criterion to −matrix."""
    size, coefficients = matrix.nrows(), (-matrix).charpoly().coeffs()[::-1]

    def minor(k):
        places = [[2 * j - i + 1 for j in range(k)] for i in range(k)]
        return fmpq_mat(
            [[coefficients[p] if 0 <= p <= size else 0 for p in row] for row in places]
        ).det()

    return all(minor(k) > 0 for k in range(1, size + 1))


def truth(case):
    """Return the rank, and whether each of KEYS is favourable, on the row space."""
    echelon, rank = rational(case.phi).rref()
    basis = fmpq_mat(echelon.tolist()[:rank]).transpose()
    weighted = (rational(case.weight[:, None] * case.phi) * basis).transpose()
    gram = weighted * rational(case.phi) * basis
    cross = weighted * rational(Fraction(case.discount) * case.next_phi) * basis
    matrix = gram - cross
    return rank, (
        in_right_half_plane((basis.transpose() * basis).solve(matrix)),
        in_right_half_plane(gram.solve(matrix)),
        # λ ↦ (1 − λ)/(1 + λ) takes the unit disc to the right half plane.
        (gram + cross).det() != 0 and in_right_half_plane((gram + cross).solve(matrix)),
        in_right_half_plane(matrix + matrix.transpose()),
    )


def compare(seeds, form=np.asarray):
    """Count (key, decades, outcome), and list the seeds of wrong answers."""
    counts, wrong = Counter(), []
    for seed in seeds:
        case = draw(seed, form)
        for key, expected in zip(KEYS, truth(case)[1], strict=True):
            found = {"stable": True, "unstable": False, "undecided": None}.get(
                getattr(case.found, key), getattr(case.found, key)
            )
            outcome = "undecided" if found is None else "right" if found == expected else "wrong"
            counts[key, case.decades, outcome] += 1
            wrong += [(seed, key)] * (outcome == "wrong")
    return counts, wrong


if __name__ == "__main__":
    counts, wrong = compare(range(int(sys.argv[1])))
    for key in KEYS:
        print(key)
        for decades in sorted({d for _, d, _ in counts}):
            print(
                f"  1e±{decades}:",
                {o: counts[key, decades, o] for o in ("right", "undecided", "wrong")},
            )
    sys.exit(f"wrong: {wrong}" if wrong else 0)

"""The tolerances that several modules share, each with its scale and its reason."""

import math
import sys

EPS = sys.float_info.epsilon
BFLOAT16 = 2.0**-7  # the spacing at 1 of the coarsest format that networks use

# Two values tie if they differ by less than this share of their scale. That is far above the
# rounding of a well-conditioned solve, and far below any gap that a model's author intends.
TIE = 1e-9

# Below this share of max|Q|, a whole value estimate is rounding noise and ranks no action.
NULL_ESTIMATE = 1e-12

# A negative value this many times larger than the usual ones is a penalty. Ties ignore its scale.
PENALTY = 1e3

# A vector that keeps less than this share of its norm after projection has no direction left:
# what remains would have at most five correct digits.
BREAKDOWN = 1e-11

# A unit vector counts as zero on the data if its norm on the visited pairs is below this.
# Normalising such a vector would cost more accuracy than INVARIANCE allows.
INVISIBLE = 1e-7

# A computed subspace counts as invariant up to this ε (Definition 4.3): half the digits.
INVARIANCE = 1e-8

# A span that moves by more than this under a rounding-sized change of P is ill-conditioned.
SPAN_ACCURACY = 1e-4

# A new Krylov direction is noise if that change of P alters its length by more than this share.
NOISE_SHARE = 0.01

# Iterative eigensolvers stop at this residual, relative to the eigenvalue (or to ρ(P) ≤ 1).
RESIDUAL = 1e-11

# Probabilities must sum to one within this. It admits float32 and six printed digits.
ROW_SUM = 1e-5

# At γ = 1, an expected episode of 10ᵏ steps costs the values k digits. This limit leaves four.
LONGEST_EPISODE = 1e12

# Replaces a squared column norm that underflows, so that the column is not mistaken for zero.
UNDERFLOWED = 1e-280

# A null vector of sparse unit-norm columns counts as exact below this. Tile codings give 2e-13.
EXACT_NULL = 2e-12

# The verdict must survive a rank cut this many times higher or lower.
NEARBY_CUT = 3.0


def rounding(terms: int) -> float:
    """Return the relative error allowed in a float64 sum of this many products.

    It is relative to the sum of their magnitudes. It grows as √terms, which is the probable growth
    and not the worst case (Higham and Mary, 2019). The constant covers rounding in the factors.
    """
    return EPS * (16 + math.sqrt(terms))


def rank_cut(precision: float) -> float:
    """Return the singular value below which unit-norm columns of this precision are noise.

    A float32 layer leaves about two units of noise, so 16 units are safe. Half precision has too
    few digits for that margin. It gets one unit, since its sums are formed in float32 and rounded
    once.
    """
    return precision if precision > 1e-4 else 16 * precision

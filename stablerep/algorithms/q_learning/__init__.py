"""Q-learning: unstable with a verified witness, stable with a proof, and otherwise undecided."""

from stablerep.algorithms.finding import Finding
from stablerep.algorithms.q_learning.proofs import prove
from stablerep.algorithms.q_learning.witness import search
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.projection.choices import batch_choices, model_choices
from stablerep.projection.projection import DataSource, Projection


def q_learning(projection: Projection, _trace: float) -> Finding:
    """The margin is −c, for a witness θ with F(θ) = cθ. The target policy plays no part."""
    source = projection.source
    if not isinstance(source, DataSource):
        if source.of_states:
            raise InputError("Q-learning needs one row of features per pair, not per state.")
        choices = model_choices(source.problem, source.features)
    elif source.batch and source.batch.per_action:
        choices = batch_choices(source.batch, projection.discount)
    else:
        raise InputError(
            "Q-learning from data needs next features for each action: give next_phi "
            "the shape (N, A, d)." + ("" if source.batch else " A Monitor keeps no rows.")
        )
    if proof := prove(choices, projection):
        return Finding("q-learning", Verdict.STABLE, f"for every greedy policy, {proof}.")
    ray, searched = search(choices, projection.operator)
    if ray is None:
        evidence = f"no proof applies, and no diverging ray was found {searched}."
        return Finding("q-learning", Verdict.UNDECIDED, evidence)
    far = "whatever the rewards" if ray.strict else "with no reward (some greedy actions tie)"
    evidence = (
        f"weights along the witness grow at rate {ray.rate:.6g}, so a start far enough along it "
        f"diverges {far}; a run from zero may still converge."
    )
    return Finding("q-learning", Verdict.UNSTABLE, evidence, -ray.rate, None, ray.theta)

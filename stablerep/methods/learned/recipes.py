"""A recipe is the settings of a training run. The built-in recipes are named here."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stablerep.problems.settings import AnyCase, Block, Real, Whole


class Recipe(Block):
    objective: Annotated[
        Literal["schur", "krylov", "bootstrapped-krylov", "deflated-krylov"], AnyCase
    ]
    optimiser: Annotated[Literal["sgd", "rowwise", "adam"], AnyCase] = "adam"
    step_size: Annotated[Real, Field(gt=0)] = 1e-3
    # `cosine-if-noisy` anneals only if some logged pair has more than one outcome to average.
    schedule: Annotated[Literal["constant", "cosine", "cosine-if-noisy"], AnyCase] = "constant"
    # Steps between updates of the target network, which is also when `norms` and `qr` apply.
    # None is long enough for two passes over the pairs, and at least 100.
    target_period: Annotated[Whole, Field(ge=1)] | None = 10_000
    replay: Annotated[Literal["logged", "balanced"], AnyCase] = "logged"
    orthogonality: Annotated[Literal["none", "norms", "qr", "penalty"], AnyCase] = "none"
    penalty: Annotated[Real, Field(ge=0)] = 1e-3
    head: Annotated[Literal["learned", "identity"], AnyCase] = "learned"
    biases: bool = False  # in both layers, starting at zero
    # Transitions in the fixed log. None draws every minibatch afresh, as the paper does.
    log_size: Annotated[Whole, Field(ge=1, le=10**15)] | None = None
    targets: Annotated[Literal["expected", "rollouts"], AnyCase] = "expected"  # of `krylov`

    @model_validator(mode="after")
    def _biases_are_learned(self) -> Self:
        if self.biases and self.head == "identity":
            raise ValueError("biases need a learned head")
        return self


RECIPES = {
    "schur": Recipe(objective="schur", optimiser="sgd", step_size=4.0, orthogonality="norms"),
    "krylov": Recipe(objective="krylov"),
    "bootstrapped-krylov": Recipe(
        objective="bootstrapped-krylov",
        step_size=3e-3,
        schedule="cosine",
        target_period=100,
        replay="balanced",
        log_size=2_000_000,
    ),
    "orthogonal-schur": Recipe(
        objective="schur",
        optimiser="rowwise",
        step_size=1.0,
        schedule="cosine-if-noisy",
        head="identity",
        target_period=None,
        replay="balanced",
        orthogonality="qr",
        log_size=2_000_000,
    ),
}
RECIPES["deflated-krylov"] = RECIPES["orthogonal-schur"].model_copy(
    update={"objective": "deflated-krylov"}
)
PAPER_RECIPES = ("schur", "krylov")

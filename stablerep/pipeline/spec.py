"""The schema of each stage's spec. The defaults are the paper's settings."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from stablerep.exceptions import suggest
from stablerep.learning.recipes import PAPER_RECIPES, RECIPES, Recipe
from stablerep.learning.training import Budget
from stablerep.problems.settings import AnyCase, Block, ProblemSettings, Real, Whole
from stablerep.representations import METHODS, TABLE_1


def _known(name: str, valid: Iterable[str]) -> str:
    if name not in valid:
        raise ValueError(f"There is no method '{name}'. {suggest(name, valid)}")
    return name


Method = Annotated[str, AnyCase, AfterValidator(lambda name: _known(name, METHODS))]
OneOrMore = BeforeValidator(
    lambda value: [value] if isinstance(value, str | int | float) else value
)
Distinct = AfterValidator(lambda values: list(dict.fromkeys(values)))
Methods = Annotated[list[Method], Field(min_length=1), OneOrMore, Distinct]
Solver = Annotated[Literal["auto", "dense", "sparse"], AnyCase]
Positive = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0)]
Seeds = Annotated[Whole, Field(ge=1, le=1_000)]
Steps = Annotated[Whole, Field(ge=1, le=100_000_000)]
Draws = Annotated[Whole, Field(ge=1, le=10**15)]
# Safe as a file name, as a CSV cell and in a figure.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
RecipeName = Annotated[Name, AnyCase]


class StageSpec(Block):
    problem: ProblemSettings = ProblemSettings()
    folder: Name | None = None  # write to this subfolder of --out
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)


class ExactSpec(StageSpec):
    d_max: Positive = 40
    methods: Methods = Field(default_factory=lambda: list(TABLE_1))
    solver: Solver = "auto"
    seed: Seed = 0


class SamplesSpec(StageSpec):
    methods: Methods = Field(default_factory=lambda: list(TABLE_1))
    solver: Solver = "auto"
    seeds: Seeds = 20
    transitions: Annotated[
        list[Draws], Field(min_length=1, max_length=100), OneOrMore, Distinct
    ] = Field(default_factory=lambda: [10**k for k in range(3, 11)])
    d: Positive = 10
    d_max: Positive = 40
    d_max_transitions: Draws | None = 50_000
    known_policy: bool = False


class SgdSpec(StageSpec):
    recipes: dict[RecipeName, Recipe] = Field(default_factory=lambda: dict(RECIPES))
    methods: Annotated[list[RecipeName], Field(min_length=1), OneOrMore, Distinct] = Field(
        default_factory=lambda: list(PAPER_RECIPES)
    )
    d: Positive = Budget.d
    batch: Annotated[Whole, Field(ge=2, le=4_096)] = Budget.batch
    steps: Steps = Budget.steps
    records: Annotated[Whole, Field(ge=1, le=10_000)] = Budget.records
    seeds: Seeds = 10

    @field_validator("recipes", mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        """Fill each recipe in from its `base`, or from the built-in recipe of its own name."""
        if not isinstance(given, dict):
            return given
        recipes: dict[str, Any] = {name: recipe.model_dump() for name, recipe in RECIPES.items()}
        for name, keys in given.items():
            name = name.lower() if isinstance(name, str) else name
            if isinstance(keys, dict):
                keys = dict(keys)
                base = _known(str(keys.pop("base")), RECIPES) if "base" in keys else name
                keys = (RECIPES[base].model_dump() if base in RECIPES else {}) | keys
            recipes[name] = keys
        return recipes

    @model_validator(mode="after")
    def _methods_have_recipes(self) -> Self:
        for name in self.methods:
            _known(name, self.recipes)
        return self


class Choice(Block):
    method: Method
    d: Positive


def _chosen() -> list[Choice]:
    # Four stable bases and four unstable ones, whose margins 5,000 updates can show.
    sizes = {"laplacian": 10, "safe-laplacian": 10, "svd": 10, "successor-svd": 20, "schur": 21}
    pairs = [*sizes.items(), ("krylov", 21), ("orthogonal-krylov", 2), ("orthogonal-krylov", 21)]
    return [Choice(method=method, d=d) for method, d in pairs]


class Sampled(Block):
    batch: Draws = 1_000_000
    step_size: Annotated[Real, Field(gt=0)] = 0.3
    updates: Annotated[Whole, Field(ge=1, le=10_000_000)] = 5_000


class SampledExample(Sampled):
    batch: Draws = 1
    step_size: Annotated[Real, Field(gt=0)] = 0.01
    updates: Annotated[Whole, Field(ge=1, le=10_000_000)] = 100_000


class TdSpec(ExactSpec):
    bases: list[Choice] = Field(default_factory=_chosen)
    sampled: Sampled = Sampled()
    example: SampledExample = SampledExample()


class PlotSpec(Block):
    problem: ProblemSettings = ProblemSettings()  # unused: each artifact records its own
    formats: Annotated[
        list[Annotated[Literal["png", "pdf"], AnyCase]], Field(min_length=1), OneOrMore, Distinct
    ] = Field(default=["png", "pdf"])
    dpi: Annotated[Whole, Field(ge=30, le=600)] = 150


SCHEMAS: dict[str, type[StageSpec]] = {
    "exact": ExactSpec,
    "samples": SamplesSpec,
    "sgd": SgdSpec,
    "td": TdSpec,
}


class ProblemOnly(Block):
    """What `--set` may change in `check` and `repair`."""

    problem: ProblemSettings = ProblemSettings()


class FeaturesSpec(ProblemOnly):
    solver: Solver = "auto"
    steps: Steps = Budget.steps

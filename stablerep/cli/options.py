"""The flags that several commands share."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

Spec = Annotated[
    Path | None, Argument(metavar="[SPEC]", help="A YAML spec. Without one, the paper's settings.")
]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The folder of the artifacts.")]
Source = Annotated[
    str | None,
    Option(
        "--problem",
        metavar="SOURCE",
        help="four-rooms, random-walk, baird, tsitsiklis-van-roy, kolter, a .txt map, an .npz "
        "model or its folder, a .csv log or edge list, or gym:ID.",
    ),
]
Methods = Annotated[
    list[str] | None,
    Option(
        "--method",
        metavar="NAME",
        help="Run only this method, or your FILE.py:FUNCTION. Repeatable.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Set a spec key, as in problem.slip=0.1. Repeatable."
    ),
]
Discount = Annotated[
    float | None,
    Option("--discount", metavar="γ", help="The discount, in [0, 1]; 1 needs episodes that end."),
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The seed of anything random.")]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", min=1, help="Processes to use (default: all cores).")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]
Force = Annotated[bool, Option("--force", help="Recompute units that are cached.")]
Quiet = Annotated[bool, Option("--quiet", help="No progress and no notes.")]
RankTol = Annotated[
    float | None,
    Option(
        "--rank-tol",
        metavar="TOL",
        help="Singular values of the unit-norm columns count as zero below this.",
    ),
]

Algorithm = Annotated[
    str | None,
    Option(metavar="NAME", help="td (the default), fqe, emphatic, retrace, tdc or q-learning."),
]
Trace = Annotated[
    float | None, Option(metavar="λ", help="The trace of td, emphatic or retrace, in [0, 1].")
]
StepRatio = Annotated[
    float | None,
    Option(metavar="κ", help="For tdc: the step of its second weights, over θ's (default 1)."),
]

OUTPUTS = Path("outputs")
# The library's arguments that have flags of the same name.
ARGUMENTS = ["rank_tol", "reduce", "force", "set", "bootstrap"]
ARGUMENTS += ["trace", "step_ratio", "batch_size", "step_size"]


def with_flags(message: str) -> str:
    """Name the flags where a message of the library names its arguments."""
    for name in ARGUMENTS:
        message = message.replace(f"`{name}`", f"--{name.replace('_', '-')}")
    return message


def teller(quiet: bool) -> Callable[[str], None]:
    """Return a function that prints each distinct note once, to standard error."""
    told: set[str] = set()

    def tell(note: str) -> None:
        if not quiet and note not in told:
            told.add(note)
            typer.echo(f"Note: {with_flags(note)}", err=True)

    return tell


def echo_written(paths: Iterable[Path]) -> None:
    typer.echo(f"Wrote {', '.join(map(str, paths))}")


def use_one_blas_thread() -> None:
    """Round as a worker process does, whatever --jobs is. This must precede importing NumPy."""
    for prefix in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{prefix}_THREADS"] = "1"

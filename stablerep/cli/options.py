"""The flags that several commands share."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

Spec = Annotated[
    Path | None,
    Argument(metavar="[SPEC]", help="A YAML file of settings that replace the defaults."),
]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The folder that holds the results.")]
Source = Annotated[
    str | None,
    Option(
        "--problem",
        metavar="SOURCE",
        help="A built-in problem (four-rooms, random-walk, baird, tsitsiklis-van-roy, kolter), a "
        ".txt map, a model (.npz, .mat or a folder of arrays), a log or edge list (.csv, .jsonl, "
        ".xlsx or .parquet), or gym:ID.",
    ),
]
Methods = Annotated[
    list[str] | None,
    Option(
        "--method",
        metavar="NAME",
        help="A built-in method such as schur, or your own as FILE.py:FUNCTION (for sgd, a recipe "
        "or a learner). Repeat it to run several.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Change a setting, as in problem.slip=0.1. Repeatable."
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option("--ignore", metavar="NAME", help="Do not read this column or array. Repeatable."),
]
Discount = Annotated[
    float | None,
    Option("--discount", metavar="γ", help="The discount, in [0, 1]; 1 needs episodes that end."),
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The random seed.")]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", min=1, help="Processes to use (default: all cores).")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]
Force = Annotated[bool, Option("--force", help="Recompute results that are cached.")]
Quiet = Annotated[bool, Option("--quiet", help="Print no notes and no progress bar.")]
RankTol = Annotated[
    float | None,
    Option(
        "--rank-tol",
        metavar="TOL",
        help="With each feature scaled to unit norm, treat singular values below this as zero.",
    ),
]

Algorithm = Annotated[
    str | None,
    Option(metavar="NAME", help="td (the default), fqe, emphatic, retrace, tdc or q-learning."),
]
Trace = Annotated[
    float | None, Option(metavar="λ", help="For td, emphatic and retrace: trace decay, in [0, 1].")
]
StepRatio = Annotated[
    float | None,
    Option(metavar="κ", help="For tdc: the auxiliary step size divided by θ's (default 1)."),
]

OUTPUTS = Path("outputs")
# The library's arguments that have flags of the same name.
ARGUMENTS = ["rank_tol", "reduce", "force", "set", "bootstrap"]
ARGUMENTS += ["trace", "step_ratio", "batch_size", "step_size"]


def with_flags(message: str) -> str:
    """Replace the library's argument names in a message by the matching flags."""
    for name in ARGUMENTS:
        message = message.replace(f"`{name}`", f"--{name.replace('_', '-')}")
    return message


def teller(quiet: bool) -> Callable[[str], None]:
    """Return a function that prints each distinct note once, to standard error."""

    @cache
    def tell(note: str) -> None:
        if not quiet:
            typer.echo(f"Note: {with_flags(note)}", err=True)

    return tell


def echo_written(paths: Iterable[Path]) -> None:
    typer.echo(f"Wrote {', '.join(map(str, paths))}")


def use_one_blas_thread() -> None:
    """Use one thread, as workers do, so --jobs changes no result. Call before importing NumPy."""
    for prefix in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{prefix}_THREADS"] = "1"

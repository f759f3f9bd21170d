"""Predict, without a run, how many transitions each stable basis needs at its advised step."""

from matplotlib.figure import Figure

from stablerep.linalg.inertia import Verdict
from stablerep.pipeline.columns import Columns, Row, where
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import canvas, count_axis, curve, finish, log_scale
from stablerep.pipeline.text import plain
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.projection.project import project_model
from stablerep.stability.runs.run import Minibatch
from stablerep.stability.simulation.trial import Trial

TD_0 = {"algorithm": "td", "trace": 0}  # the paper is about TD(0) alone
COLUMNS = Columns(
    "method d verdict relative_td_error batch max_step_size step_size noise updates transitions",
    keys="method d",
    text="method verdict",
)


def cost(algorithm: Algorithm, trial: Trial, verdict: Verdict, batch: int) -> Row:
    """Return the steps and the run length that `check` advises for a basis, if it is stable."""
    row: Row = {"batch": batch}
    if verdict is Verdict.STABLE:
        run = Minibatch(batch).run(project_model(trial.problem, trial.features), algorithm, verdict)
        if run and run.updates:
            row |= {key: getattr(run, key) for key in ("max_step_size", "step_size", "noise")}
            row |= {"updates": float(run.updates), "transitions": float(batch * run.updates)}
    return row


def figure(td: Saved) -> Figure | None:
    if (rows := td.tables["td.costs"])["transitions"].isna().all():
        return None
    title = f"{td.spec.chosen().title} on {td.problem.name}, in batches of {td.spec.cost_batch:,}"
    drawn, (axes,) = canvas(f"{title} at the advised step", height=3)
    for method in rows.dropna(subset="transitions")["method"].unique():
        curve(axes, where(rows, method=method).set_index("d")["transitions"], method)
    axes.set_ylabel("transitions to converge (fewer is better)")
    count_axis(axes)
    log_scale(axes, "y")
    return finish(drawn, "A gap is a basis that is not stable.")


def section(runs: Runs) -> str:
    saved = next(iter(runs.having(TD_0)), None)
    if not saved or (rows := saved.tables["td.costs"].dropna(subset="transitions")).empty:
        return ""
    medians = rows.groupby("method", sort=False)["transitions"].median()
    listed = ", ".join(f"{plain(str(method))} {median:.1e}" for method, median in medians.items())
    return (
        "## What the stable bases cost\n\n"
        f"At the advised step and a batch of {saved.spec.cost_batch:,}, TD(0) is predicted to "
        f"need a median of {rows['transitions'].median():.1e} transitions to come near its fixed "
        f"point, over {len(rows)} stable bases. Each method's median over d is: {listed}. The "
        "paper's condition for stability does not show this cost.\n"
    )

"""`survey`: compare methods and learners over many problems, sizes and amounts of data."""

from textwrap import fill

from stablerep.exceptions import InputError
from stablerep.pipeline.runner import Runner
from stablerep.pipeline.stage import Plot, Result, Stage
from stablerep.pipeline.text import aligned
from stablerep.studies.survey import compute, figures, scores
from stablerep.studies.survey.spec import SurveySpec


def run(_: None, spec: SurveySpec, runner: Runner) -> Result:
    runs = compute.COLUMNS.frame(rows := compute.rows(spec, runner))
    failed = runs[runs["note"].str.startswith("failed", na=False)]
    failures = [
        f"{scores.entrant(own.iloc[0])}: {len(own):,} runs count as not solved. The first, on "
        f"{own['problem'].iloc[0]}, {own['note'].iloc[0]}"
        for _, own in failed.groupby(["kind", "method"], sort=False)
    ]
    if len(failed) == len(runs):
        raise InputError("\n".join(failures))
    summary = scores.COLUMNS.frame(cells := [*scores.summarise(runs, spec.tolerance)])
    # Show the first board, and the first that has a learner.
    boards = [*scores.boards(summary)]
    learned = [board for board in boards if any("(learned)" in line[0] for line in board[1])]
    shown = [
        f"{title}\n{aligned(table)}" for title, table in dict(boards[:1] + learned[:1]).items()
    ]
    texts = {
        "survey.md": scores.markdown_page(summary, spec.tolerance),
        "survey.tex": scores.latex_page(summary, spec.tolerance),
    }
    said = "\n\n".join([fill(scores.KEY.format(spec.tolerance), 100), *shown, *failures])
    return Result(said, {"survey": rows, "survey.summary": cells}, texts=texts)


TABLES = {"survey": compute.COLUMNS, "survey.summary": scores.COLUMNS}
STAGE = Stage("survey", SurveySpec, run, TABLES, {"survey": Plot(figures.survey)})

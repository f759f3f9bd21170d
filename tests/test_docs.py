"""The examples in the docs run, and what the docs point to exists."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import Problem, check, load_problem
from stablerep.benchmark.spec import SurveySpec
from stablerep.pipeline.specfile import read_spec
from stablerep.stability.projection.project import project_model
from stablerep.stability.simulation.trial import Schedule, Trial
from tests.support.pages import ROOT, blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDE = [f"docs/guide/{name}.md" for name in ("reproduce", "own-method", "check", "steps")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "script", [b for page in GUIDE for b in blocks(page, "sh") if "import torch" not in b]
)
def test_shell_recipes(tmp_path, script):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    if "mine.py" in script:
        assert {"figure2.png", "figure3.png"} <= {path.name for path in tmp_path.rglob("*.png")}
        rows = pd.read_csv(tmp_path / "outputs/exact.csv").query("verdict == 'unstable'")
        assert rows[["method", "d"]].values.tolist() == [
            ["mine.py:horizons", d] for d in range(3, 8)
        ]
    # A recipe marks each check that is meant to fail.
    checks = re.findall(r"^stablerep check.*", script, re.MULTILINE)
    expected = ["unstable" if "$? = 3" in line else "stable" for line in checks]
    assert (
        re.findall(r"(?:\A|^Wrote.*\n|^Scope.*\n)[A-Z][^:\n]+: +(\w+) \(", done.stdout, re.M)
        == expected
    )


def test_the_monitor_recipe(capsys):
    exec(recipe := (ROOT / "examples/monitor.py").read_text(), {})
    assert capsys.readouterr().out == recipe.rpartition("  # ")[2] == "unstable span 0.94\n"


@pytest.mark.parametrize(
    "example",
    [
        b
        for page in ("README.md", *GUIDE[2:], "docs/guide/guard.md", "docs/guide/paper.md")
        for b in blocks(page, "python")
        if "print(" in b
    ],
)
def test_examples_print_what_their_comments_say(capsys, example):
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(
        r"^print.*  # (.*)", example, re.MULTILINE
    )


@pytest.mark.parametrize("shown", blocks("docs/guide/check.md", "console"))
def test_the_guide_shows_real_output(cli, shown):
    for command, output in re.findall(r"^\$ stablerep (.*)\n([^$]*)", shown, re.MULTILINE):
        assert cli(*command.split(), code=3 * command.startswith("check")).out == output
    assert "Remedies:" in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_algorithm_runs_as_its_verdict_says():
    exec((ROOT / "examples/decayed.py").read_text(), page := {"__name__": __name__})
    problem = load_problem("baird")
    trial = Trial(problem, problem.example.features)
    for decay, verdict, outcome in ((0, "unstable", "diverged"), (0.3, "stable", "converged")):
        algorithm = page["Decayed"](decay)
        assert algorithm.judge(project_model(problem, trial.features)).verdict == verdict
        run = algorithm.sampled(
            trial, np.ones(8), Schedule(0.1, 32, 5_000), np.random.default_rng(0)
        )
        assert algorithm.expected(trial).outcome == run.outcome == outcome


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_name_real_headings(page):
    def anchors(path):
        headings = re.findall(
            r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", path.read_text()), re.MULTILINE
        )
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    assert [
        link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))
    ] == []


def test_the_readme_gives_the_figures_of_the_committed_outputs():
    readme = (ROOT / "README.md").read_text()
    cells = pd.read_csv(ROOT / "outputs/survey.summary.csv").query("d == 16 and kind == 'method'")
    cells = cells[cells.transitions.isna()].set_index(["method", "problem"])
    problems = re.search(r"^\| method \| (.*) \|", readme, re.MULTILINE)[1].split(" | ")
    lines = re.findall(r"^\| `([\w-]+)`.*? \| (.*) \|", readme, re.MULTILINE)
    assert {"two-sided", "values"} <= dict(lines).keys()

    def shown(method, *columns):
        rows = (cells.loc[method, problem][[*columns]] for problem in problems)
        return [pytest.approx(float(f"{x:.2g}"), abs=1e-6) for row in rows for x in row]

    def numbers(line):
        line = line.replace(",", "").replace("∞", "inf")
        return [float(own) for own in re.split(" [|/] ", line)]

    for method, line in lines:
        assert numbers(line) == shown(method, "median_error", "median_transfer_error")
    limits = re.search(r"^\| the limit.*? \| (.*) \|", readme, re.MULTILINE)[1]
    assert numbers(limits) == shown("values", "transfer_limit")
    schur = pd.read_csv(ROOT / "outputs/exact.csv").query("method == 'schur' and d == 40")
    assert f"{schur.relative_td_error.item():.1%}" in readme


def test_the_survey_reference_shows_a_valid_spec(tmp_path):
    (tmp_path / "s.yaml").write_text(*blocks("docs/reference/survey.md", "yaml"))
    spec = read_spec(SurveySpec, tmp_path / "s.yaml", [], {})
    assert [name for name, _ in spec.learners[0].points()][-1] == "Ours (step_size=1)"


def test_the_example_of_a_span_that_holds_q_and_misleads_td():
    problem = Problem.from_arrays([[0, 1], [0, 1]], [-0.7, 0.2], xi=[0.33, 0.67], discount=0.9)
    found = check([1.0, 2.0], problem=problem)
    assert problem.values == pytest.approx([1.1, 2])
    assert (found.margin, *found.weights) == pytest.approx((0.004, 9.25))

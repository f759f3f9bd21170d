"""The networks' committed results, and what is written from them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stablerep import Survey
from stablerep.benchmark.spec import SurveySpec
from stablerep.benchmark.survey import STAGE
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.specfile import read_spec
from stablerep.studies.networks import section
from tests.support.pages import ROOT

FAMILIES = "mountain-car", "pendulum", "puddle-world"


@pytest.fixture(scope="module")
def saved():
    return STAGE.load(ROOT / "outputs/studies/networks")


@pytest.mark.parametrize("name", ["networks", "networks-tuning"])
def test_the_results_are_those_of_the_shipped_spec(name):
    shipped = read_spec(SurveySpec, Path(name), [], {})
    assert Survey.load(ROOT / "outputs" / shipped.folder).spec == shipped


def test_each_loss_has_its_best_point_of_one_grid_on_other_instances(saved):
    tuning = Survey.load(ROOT / "outputs/studies/networks-tuning")
    runs = tuning.runs
    errors = runs["normalised_error"].where(runs["verdict"] == "stable", np.inf)
    medians = errors.groupby([runs["method"].str.split().str[0], runs["params"]]).median().unstack()
    chosen = saved.table.query("method.str.startswith('net-')").groupby("method")["params"].first()
    assert medians.notna().all(axis=None)
    assert medians.idxmin(axis=1).to_dict() == chosen.to_dict()
    for family in FAMILIES:
        reported = saved.spec.problems[family].seed + saved.spec.instances
        assert tuning.spec.problems[family].seed >= reported


def test_the_section_lists_exactly_the_cells_where_a_network_wins(saved):
    def winners(summary):
        changed = replace(saved, tables={**saved.tables, "survey.summary": summary})
        text = section(Runs(STAGE, ROOT / "outputs", [changed]))
        return re.findall(r"^- .*?(pendulum|mountain|puddle).*?(\d[\d,]+) .*(net-\w+)", text, re.M)

    cells = saved.tables["survey.summary"].copy()
    cells["median_error"] = np.where(cells["method"] == "neighbours", 0.5, 2)
    assert winners(cells) == []
    one = cells.eval("problem == 'pendulum' and method == 'net-pvn' and transitions == 2e4")
    cells.loc[one, "median_error"] = 0.4
    assert winners(cells) == [("pendulum", "20,000", "net-pvn")]


def test_there_is_no_section_without_results(tmp_path):
    assert section(Runs.of(STAGE, tmp_path)) == ""


def test_the_guide_quotes_the_committed_medians(saved):
    cells = saved.tables["survey.summary"].set_index(["transitions", "method", "problem"])
    errors = cells["median_error"].unstack()[[*FAMILIES]]
    expected = [
        *errors.loc[20_000, "neighbours"],
        *errors.loc[20_000].filter(like="net-", axis=0).min(),
        *errors["mountain-car"][2_000][["net-fqe", "neighbours"]],
        *cells.loc[
            (20_000, "net-horizons", "pendulum"), ["median_projection_error", "median_error"]
        ],
    ]
    findings = (ROOT / "docs/guide/networks.md").read_text().partition("## Findings")[2]
    quoted = [*map(float, re.findall(r"\d+\.\d+", findings))]
    assert quoted == [float(f"{own:.2g}") for own in expected]

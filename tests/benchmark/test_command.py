"""The survey, and the user's own learner in it and in `sgd`."""

import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import Survey, check, features, load_problem
from stablerep.benchmark.survey import STAGE
from stablerep.methods.learned.learners import Data
from stablerep.problems.sampling import estimated
from stablerep.studies.survey import _findings
from tests.reproduction import table_faults
from tests.support import cases

COMMITTED = Path(__file__).parents[2] / "outputs/survey.csv"
MINE = """\
import numpy as np


def basis(problem, d, rng):
    return rng.normal(size=(problem.size, d))


def picky(problem, d):
    assert problem.size != 80 or d == 2
    return np.ones(problem.size)


def learn(data, d, rng):
    phi = np.ones((data.size, 2))
    for step in (1, 2, 3):
        batch = data.sample(500)
        phi[batch.pair, 1] = 1e4 * batch.reward
        yield 10 * step, phi
"""
SMALL = "--instances", 3, "--set", "d=[2, 4]", "--set", "transitions=[null, 1e4]"
LEARNING = "--set", "learning={largest: false, steps: 200}"


@pytest.fixture(autouse=True)
def files(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("mine.py").write_text(MINE)


@pytest.mark.slow
def test_rows_are_the_verdicts_of_check_and_nothing_depends_on_jobs(cli):
    words = "survey", "--problem", "garnet", "--problem", "maze", *SMALL, *LEARNING, "--seeds", 2
    words += "--method", "orthogonal-krylov", "--method", "mine.py:basis", "--learner", "krylov"
    cli(*words)
    cli(*words, "--jobs", 2, "--out", "two")
    for name in ("survey.csv", "survey.summary.csv", "survey.tex", "figures/survey.pdf"):
        assert Path("outputs", name).read_bytes() == Path("two", name).read_bytes()
    rows = pd.read_csv("outputs/survey.csv")
    runs = rows.groupby(["method", rows.transitions.isna()]).size() / (2 * 3 * 2)
    assert runs.to_dict() == {
        ("krylov", False): 2,
        ("mine.py:basis", False): 2,
        ("mine.py:basis", True): 2,
        ("orthogonal-krylov", False): 2,
        ("orthogonal-krylov", True): 1,
    }
    for row in rows[rows.transitions.isna() & (rows.method == "orthogonal-krylov")].itertuples():
        problem = load_problem(row.problem, seed=row.instance)
        found = check(features(problem, row.method, row.d), problem=problem, batch_size=32)
        assert (row.verdict, row.margin) == (found.verdict, pytest.approx(found.margin))
        assert row.relative_td_error == pytest.approx(found.finding.relative_td_error)
        assert row.normalised_error == pytest.approx(found.normalised_error)
        assert row.updates == pytest.approx(found.run.updates or np.nan, nan_ok=True)


@pytest.mark.slow
def test_a_failure_is_a_note_with_the_users_line_and_loses_nothing_else(cli):
    words = "--problem", "chain", "--problem", "garnet", "--method", "mine.py:picky"
    said = cli("survey", *words, "--method", "pvf", *SMALL).err
    rows = pd.read_csv("outputs/survey.csv").query("method != 'pvf'")
    failed = (rows.problem == "chain") & (rows.d == 4)
    assert (rows.verdict == np.where(failed, "undecided", "stable")).all()
    assert (rows.status == np.where(failed, "failed", "ok")).all()
    assert rows.note[failed].str.contains("mine.py, line 9").all()
    assert "mine.py, line 9" in said
    cells = pd.read_csv("outputs/survey.summary.csv").query("method == 'pvf'")
    assert (cells.status == "undefined").all()
    assert cells[["stable", "solved", "median_error"]].isna().all(axis=None)
    for page in ("survey.md", "survey.tex"):
        lines = Path("outputs", page).read_text().replace("|", "&").splitlines()
        first = {n: next(own for own in lines if f"{n} &" in own) for n in ("picky", "pvf")}
        assert [cell.strip() for cell in first["picky"].split("&")].count("failed") == 1
        assert first["pvf"].count("undefined") == 2
    assert "reversible" in cli("survey", *words[:2], "--method", "pvf", *SMALL, code=2).err


@pytest.mark.slow
def test_a_learner_is_whitened_on_its_log_and_never_gets_the_model(cli):
    cli("survey", "--problem", "garnet", "--learner", "mine.py:learn", *SMALL, *LEARNING)
    rows = pd.read_csv("outputs/survey.csv")
    assert (set(rows.kind), set(rows.transitions), set(rows["rank"])) == ({"learner"}, {1e4}, {2})
    assert rows.margin.abs().max() < 1  # unwhitened, one column is of size 1e4
    words = "--learner", "schur", "--set", "transitions=[null]", *LEARNING
    assert "transitions" in cli("survey", *words, code=2).err


@pytest.mark.slow
def test_sgd_scores_each_step_that_a_learner_yields(cli):
    quick = "--seeds", 2, "--set", "steps=100", "--set", "records=1", "--problem", "garnet"
    assert (
        "mine.py:learn" in cli("sgd", "--method", "mine.py:learn", "--method", "schur", *quick).out
    )
    rows = pd.read_csv("outputs/sgd.csv").query("method != 'schur'")
    assert (rows.step.tolist(), set(rows["rank"])) == ([10, 20, 30] * 2, {2})
    assert np.load("outputs/sgd.npz")["mine.py:learn"].shape == (2, 200, 21)
    assert "figure4" in cli("plot", "--set", "dpi=30", "--set", "formats=png").out


@pytest.mark.parametrize(
    ("body", "word"),
    [
        ("return np.ones((data.size, d))", "yield"),
        ("yield np.ones((data.size, d))", "yield"),
        ("yield from [(2, np.ones(data.size))] * 2", "increase"),
        ("yield 1, np.ones((3, d))", "shape"),
        ("yield 1, data.P", "line 3"),
    ],
)
def test_a_learners_mistake_is_named(cli, body, word):
    Path("bad.py").write_text(f"import numpy as np\ndef f(data, d, rng):\n    {body}")
    assert word in cli("sgd", "--method", "bad.py:f", "--seeds", 1, code=2).err


@pytest.mark.slow
def test_a_learners_samples_follow_xi_and_p():
    problem = cases.random_problem(1, episodic=True)
    batch, counts = Data(problem, 0).sample(400_000), np.zeros((12, 12))
    np.add.at(counts, (batch.pair, batch.next_pair), batch.continuation / 400_000)
    assert counts == pytest.approx(problem.xi[:, None] * cases.dense(problem), abs=3e-3)
    assert not batch.continuation.all()
    assert batch.reward == pytest.approx(problem.reward[batch.pair])


def test_an_unseen_pair_stays_put_pays_nothing_and_has_half_a_transition(rooms):
    known = estimated(rooms, 1_000, np.random.default_rng(0))
    seen = np.isin(np.arange(rooms.size), known.log.pairs)
    assert known.xi[~seen] == pytest.approx(0.5 / (1_000 + (~seen).sum() / 2))
    assert not known.reward[~seen].any()
    moves = np.where(seen[:, None], rooms.transitions.toarray(), np.eye(104).repeat(4, axis=0))
    assert known.transitions.toarray() == pytest.approx(moves)


@pytest.mark.slow
def test_names_stay_text_and_paths_follow_the_spec(cli):
    Path("study").mkdir()
    Path("study/a_b%.py").write_text(MINE)
    Path("study/map.txt").write_text("S.G")
    Path("study/s.yaml").write_text(
        "problems:\n  map.txt:\n  'x|$y': {source: chain, instances: 2}\n"
        "methods: [a_b%.py:basis]\nd: 2\ntransitions: [null]\n"
    )
    cli("survey", "study/s.yaml")
    assert set(pd.read_csv("outputs/survey.csv").problem) == {"map.txt", "x|$y"}
    assert r"a\_b\%.py:basis &" in Path("outputs/survey.tex").read_text()
    assert r"x\|\$y" in Path("outputs/survey.md").read_text()


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("problems: {'=1': {source: maze}}", "formula"),
        ("problems: [{source: maze}]", "mapping"),
        ("sweep: {seeds: [1]}", "sweep"),
        ("problems: {maze: {slp: 0.1}}", "'slip'"),
        ("learners: [svd]", "orthogonal-schur"),
        ("methods: []", "methods"),
        ("# nothing yet", "empty"),
        ("measure: accuracy", "transfer_error"),
        ("baseline: shur", "'schur'"),
        ("methods: [{use: schur, params: {rate: 1}}]", "schur: unknown parameter 'rate'"),
        ("methods: [{use: 'mine.py:basis', name: B, params: {d: 1}}]", "B: unknown parameter 'd'"),
        ("learners: [{use: schur, name: S, params: {step: [1]}}]", "'steps'"),
        ("learners: [{use: schur, name: S, params: {step_size: -1}}]", "S: params.step_size"),
        ("learners: [{use: schur, name: S, params: {steps: 0.5}}]", "S: params.steps"),
        ("learners: [{use: schur, name: S, params: {step_size: []}}]", "S: params.step_size"),
        ("methods: [svd, {use: schur, name: svd}]", "two entrants are named svd"),
        ("methods: [{use: schur, nam: x}]", "'name'"),
        ("methods: [{use: schur, name: '=1'}]", "formula"),
    ],
)
def test_a_bad_spec_is_named(cli, text, word):
    Path("s.yaml").write_text(text)
    said = cli("survey", "s.yaml", code=2).err
    assert word in said
    assert "function-" not in said
    assert not Path("outputs/survey.csv").exists()


@pytest.mark.slow
def test_flags_and_pasted_hints_reach_every_problem(cli):
    Path("log.csv").write_text("episode,state,action,reward,age\n1,a,go,1,50\n1,b,go,0,50\n")
    words = "survey", "--method", "random", "--set", "transitions=", "--set", "d=1"
    assert "--ignore age" in cli(*words, "--problem", "log.csv", code=2).err
    cli(*words, "--problem", "log.csv", "--ignore", "age", "--set", "problem.endings=terminated")
    cli(*words, "--problem", "maze", "--set", "problems.maze.slip=0.1", "--instances", 1)
    assert STAGE.load(Path("outputs")).spec.problems["maze"].slip == 0.1
    cli(*words, "--instances", 1, "--seeds", 2)
    assert pd.read_csv("outputs/survey.csv").groupby("problem").size().tolist() == [2] * 5


@pytest.mark.parametrize("weight", ["count", "probability"])
def test_a_sample_has_the_rewards_that_the_source_has(weight):
    rows = {"state": "a", "action": "go", "reward": [10, -10], "next_state": "a", weight: 0.5}
    problem = load_problem(pd.DataFrame(rows))
    means = {estimated(problem, 1, np.random.default_rng(seed)).reward[0] for seed in range(20)}
    assert means == {10, -10}


@pytest.mark.slow
def test_verify_compares_a_part_with_the_committed_survey(cli):
    cli("survey", "--problem", "chain", "--instances", 2, "--method", "deflated-krylov")
    new = Path("outputs/survey.csv")
    assert table_faults(new, COMMITTED) == []
    new.write_text(new.read_text().replace(",stable,", ",unstable,", 3))
    assert table_faults(new, COMMITTED)


@pytest.mark.parametrize(
    ("method", "tied", "caught"),
    [("svd", True, False), ("svd", False, True), ("schur", True, True)],
)
def test_verify_lets_a_verdict_on_a_true_model_change_only_at_a_tie(tmp_path, method, tied, caught):
    rows = pd.read_csv(COMMITTED).fillna({"note": ""})
    chosen = (rows.method == method) & (rows.note.str.contains("tie") == tied)
    first = rows.index[chosen & rows.transitions.isna() & (rows.verdict == "stable")][0]
    rows.loc[first, ["verdict", "note"]] = "unstable", "singular values tie at the cut"
    rows.to_csv(new := tmp_path / "survey.csv", index=False)
    assert bool(table_faults(new, COMMITTED)) == caught


@pytest.mark.parametrize(
    ("problem", "unit", "transitions", "stable", "units", "answer"),
    [
        ("maze", "instance", 1e6, 8, 8, "inconclusive (100%)"),
        ("maze", "instance", 1e6, 7, 8, "inconclusive (88%)"),
        ("maze", "instance", 1e6, 3, 8, "no (38%)"),
        ("maze", "instance", np.nan, 35, 35, "inconclusive (100%)"),
        ("maze", "instance", np.nan, 36, 36, "yes (100%)"),
        ("maze", "instance", np.nan, 1, 1, "inconclusive (100%)"),
        ("maze", "seed", 1e6, 40, 40, "inconclusive (100%)"),
        ("four-rooms", "seed", 1e6, 40, 40, "yes (100%)"),
        ("four-rooms", "seed", 1e6, 1, 1, "inconclusive (100%)"),
        ("four-rooms", "seed", np.nan, 1, 1, "yes (100%)"),
    ],
)
def test_a_finding_is_answered_only_beyond_sampling_error(
    problem, unit, transitions, stable, units, answer
):
    runs = pd.DataFrame({"instance": 0, "seed": 0, "problem": problem, unit: range(units)})
    runs["verdict"] = np.where(runs[unit] < stable, "stable", "unstable")
    runs = runs.assign(kind="method", method="orthogonal-krylov", transitions=transitions)
    spec = STAGE.spec(problems={problem: {"source": problem}})
    assert _findings(runs, spec).strip().endswith(f"| {answer} |")
    assert _findings(runs.assign(method="svd"), spec) == ""


@pytest.mark.slow
def test_a_flag_for_methods_keeps_the_learners_that_set_names(cli):
    small = "--set", "d=[2]", "--set", "transitions=[1000]", "--set", "learning.steps=5"
    words = "survey", "--problem", "chain", "--instances", 1, "--method", "svd", *small
    for more, expected in [((), {"svd"}), (("--set", "learners=[krylov]"), {"svd", "krylov"})]:
        cli(*words, *more)
        assert {*pd.read_csv("outputs/survey.csv").method} == expected


@pytest.mark.slow
def test_add_runs_only_the_new_entrant_on_the_folders_problems(cli):
    shared = "--problem", "chain", *SMALL, "--baseline", "schur"
    cli("survey", *shared, "--method", "schur", "--method", "mine.py:basis", "--out", "whole")
    cli("survey", *shared, "--method", "schur")
    shutil.rmtree("outputs/.cache")
    cli("survey", "--add", "--method", "mine.py:basis")
    assert not [*Path("outputs/.cache").glob("*.pkl")]  # a built-in method would leave its units
    for name in ("survey.csv", "survey.summary.csv", "survey.pairs.csv", "survey.tex"):
        assert Path("outputs", name).read_text() == Path("whole", name).read_text()
    said = cli("survey", "--add", "--method", "svd", "--set", "problem.discount=0.9", code=2).err
    assert "chain" in said
    assert "discount" in said
    assert "no survey" in cli("survey", "--add", "--method", "svd", "--out", "no", code=2).err


@pytest.mark.slow
def test_labels_and_any_alphabet_reach_tables_and_figures(cli):
    Path("s.yaml").write_text(
        "problems: {γ=0.9: {source: chain, discount: 0.9}, 迷路: {source: maze}}\n"
        "methods: [schur, svd]\nlabels: {svd: Φ_1}\nd: 2\ntransitions: [15000, 25000]\ninstances: 1"
    )
    notes = cli("survey", "s.yaml").err.splitlines()
    assert len([note for note in notes if "迷" in note]) == len(notes) == 1
    page = Path("outputs/survey.tex").read_text()
    assert r"$\gamma$=0.9" in page
    assert r"$\Phi$\_1 &" in page
    cli("plot", "--set", "labels={schur: Ours}", "--set", "formats=pdf")
    assert "Ours &" in Path("outputs/figures/survey.tex").read_text()
    ticks = Survey.load("outputs").plot("survey-data").axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["1.5×10⁴", "2.5×10⁴"]


@pytest.mark.slow
def test_a_log_is_said_to_be_judged_in_its_own_model(cli):
    Path("log.csv").write_text("state,action,reward,next_state\na,go,1,b\nb,go,0,a\n")
    words = "--method", "schur", "--method", "random", "--baseline", "schur", "--set", "d=1"
    said = cli("survey", "--problem", "log.csv", *words).out
    files = "csv", "summary.csv", "pairs.csv", "md", "tex", "json"
    for text in (said, *(Path(f"outputs/survey.{own}").read_text() for own in files)):
        assert "log's own model" in text


@pytest.mark.slow
def test_a_family_in_a_file_follows_its_spec_and_serves_every_stage(cli):
    Path("study").mkdir()
    Path("study/tasks.py").write_text(
        "import stablerep\ndef line(rng, states):\n"
        "    return stablerep.load_problem('chain', seed=int(rng.integers(99)), "
        "options={'states': states})"
    )
    Path("study/s.yaml").write_text(
        "problems: {line: {source: 'tasks.py:line', options: {states: 5}}}\nmethods: schur"
    )
    cli("survey", "study/s.yaml", *SMALL)
    found = pd.read_csv("outputs/survey.instances.csv")
    assert (found.pairs.tolist(), found.reward.nunique()) == ([10] * 3, 3)
    cli("exact", "--problem", "study/tasks.py:line", "--set", "problem.options={states: 3}")
    assert pd.read_csv("outputs/exact.csv").d.max() == 6


def test_the_version_is_that_of_the_package(cli):
    assert cli("--version").out == f"stablerep {version('stablerep')}\n"

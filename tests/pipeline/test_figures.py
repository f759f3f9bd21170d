"""Figures are fit for a paper, and show what their tables say."""

import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.markers import MarkerStyle
from matplotlib.text import Text

from stablerep.cli.results import all_stages
from stablerep.methods import METHODS
from stablerep.methods.learned.recipes import RECIPES
from stablerep.pipeline import style
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.spec import PlotSpec

OUTPUTS = Path(__file__).parents[2] / "outputs"
STAGES = all_stages()
PLOTS = {name: (stage, plot) for stage in STAGES.values() for name, plot in stage.plots.items()}
# These are drawn from files that a fresh clone lacks.
MADE = {
    "figure1": ["exact", "--method", "schur", "--d-max", 2],
    "td": ["td", "--method", "schur", "--d-max", 1, "--set", "sampled.updates=10"],
    "rooms": ["exact", "rooms"],
}
COMMITTED = "figure2 figure3 figure4 errors sensitivity recipes ablation transitions control"
COMMITTED += " q-learning survey survey-data off-policy"
LONG = {"schur": "A method with a very long name, and $x^$ in it"}


def load(name, out=OUTPUTS):
    stage, plot = PLOTS[name]
    found = Runs.of(stage, out).behind(plot)
    return found if plot.swept else found[0]


def draw(name, saved=None, **keys):
    with style.house_style(PlotSpec(**keys)):
        return PLOTS[name][1].draw(saved or load(name))


def with_table(saved, rows):
    return replace(saved, tables={**saved.tables, next(iter(saved.tables)): rows})


def drawn_texts(figure, monkeypatch):
    """Return each piece of text that drawing puts on the page, with its box."""
    found, real = {}, Text.draw

    def spy(text, renderer):
        if text.get_visible() and text.get_text().strip():
            found[text] = text.get_window_extent(renderer)
        real(text, renderer)

    with monkeypatch.context() as patch, style.house_style():
        patch.setattr(Text, "draw", spy)
        figure.draw_without_rendering()
    return found


def line(axes, method):
    (found,) = (own for own in axes.lines if own.get_label() == style.LOOKS[method][2])
    return found


def assert_fit(figure, width, monkeypatch):
    assert figure.get_figwidth() == width
    texts, page = drawn_texts(figure, monkeypatch), figure.bbox.padded(0.5)
    assert min(text.get_fontsize() for text in texts) >= 6
    assert not [t for t, box in texts.items() if page.count_contains(box.corners()) < 4]
    boxes = [(text, box.padded(-1.5)) for text, box in texts.items()]
    assert not [(s, t) for (s, a), (t, b) in combinations(boxes, 2) if a.overlaps(b)]
    for legend in figure.legends:
        assert not legend.get_window_extent().count_overlaps([axes.bbox for axes in figure.axes])


@pytest.mark.slow
@pytest.mark.parametrize("width", [6.75, 3.25])
@pytest.mark.parametrize("name", [*COMMITTED.split(), *MADE])
def test_text_is_legible_on_the_page_and_clear_of_other_text(name, width, cli, monkeypatch):
    if name in MADE:
        cli(*MADE[name])
    saved = load(name, Path("outputs") if name in MADE else OUTPUTS)
    assert_fit(draw(name, saved, width=width), width, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("width", [3, 6.75, 12])
@pytest.mark.parametrize("name", ["figure2", "figure3", "figure4"])
def test_long_names_are_not_clipped(name, width, monkeypatch):
    saved = load(name)
    problem = saved.problem.model_copy(update={"name": "folder/" * 30 + "model.npz"})
    saved = replace(saved, record=saved.record.model_copy(update={"problem": problem}))
    assert_fit(draw(name, saved, width=width, labels=LONG), width, monkeypatch)


@pytest.mark.slow
def test_a_pdf_has_the_width_asked_for_and_truetype_fonts(cli):
    cli(*MADE["figure1"])
    cli("plot", "--set", "width=3.25", "--set", "formats=pdf", "--set", "labels={schur: Ours}")
    paths = [*Path("outputs/figures").glob("*.pdf")]
    assert len(paths) >= 2
    for pdf in map(Path.read_bytes, paths):
        assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) == 3.25 * 72
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf


@pytest.mark.slow
def test_a_label_for_a_method_that_no_figure_shows_is_named(cli):
    cli("exact", "--method", "schur", "--d-max", 2)
    quick = "--set", "formats=png", "--set", "dpi=30"
    assert "Shur" in cli("plot", *quick, "--set", "labels={Shur: Ours}").err
    assert "schur" not in cli("plot", *quick, "--set", "labels={schur: Ours}").err


@pytest.mark.parametrize("key", ["width=1", "width=.inf", "titles=2", "labels={schur: ''}"])
def test_a_bad_key_is_refused_by_name(cli, key):
    assert key.partition("=")[0] in cli("plot", "--set", key, code=2).err


@pytest.mark.slow
def test_without_titles_panels_are_still_identified_and_labels_replace_names():
    titled, bare = draw("figure3"), draw("figure3", titles=False, labels={"schur": "Ours"})
    assert titled.get_suptitle()
    assert not bare.get_suptitle()
    assert all(axes.get_title() for axes in bare.axes)
    before, after = ({text.get_text() for text in f.legends[0].texts} for f in (titled, bare))
    assert before ^ after == {"Schur", "Ours"}


def test_every_built_in_method_has_a_name_and_a_fillable_marker_of_its_own():
    assert {*METHODS, *RECIPES} <= {*style.LOOKS}
    _, markers, names = zip(*style.LOOKS.values(), strict=True)
    assert len({*markers}) == len({*names}) == len(style.LOOKS)
    assert all(MarkerStyle(marker).is_filled() for marker in markers)


@pytest.mark.slow
def test_figure2_hollows_the_unstable_bases_and_explains_a_method_without_rows():
    saved = load("figure2")
    left, right = draw("figure2", saved).axes
    curve = line(right, "successor-svd")
    hollow = right.lines[[*right.lines].index(curve) + 1]
    unstable = saved.table.query("method == 'successor-svd'").verdict.to_numpy() != "stable"
    assert hollow.get_markerfacecolor() == "white"
    assert 0 < hollow.get_markevery().sum() < curve.get_markevery().sum()
    assert (hollow.get_markevery() == curve.get_markevery() & unstable).all()
    (note,) = left.texts
    assert note.get_position()[1] == saved.spec.methods.index("pvf")
    assert "reversible" in note.get_text()


@pytest.mark.slow
def test_figure3_leaves_out_short_bases_but_not_half_a_conjugate_pair():
    saved = load("figure3")
    rows = saved.table.query("method in ['schur', 'svd']").assign(status=None)
    at = rows.d == 5
    rows.loc[at, ["rank", "note"]] = 4, "no more columns"
    rows.loc[at & (rows.method == "schur"), "note"] = "d would split a conjugate pair"
    STAGES["samples"].upgrade({}, {"samples": rows})
    figure = draw("figure3", with_table(saved, rows))
    for method, gaps in (("schur", []), ("svd", [5])):
        d, error = map(np.asarray, line(figure.axes[0], method).get_data())
        assert d[np.isnan(error)].tolist() == gaps


@pytest.mark.slow
def test_figure4_shows_the_loss_and_the_stable_share_at_every_record():
    saved = load("figure4")
    losses, _, shares = draw("figure4", saved).axes
    steps = saved.table.query("method == 'krylov'").groupby("step")
    stable = steps.whitened_verdict.agg(lambda verdicts: (verdicts == "stable").mean())
    np.testing.assert_allclose(line(shares, "krylov").get_ydata(), stable)
    np.testing.assert_allclose(line(losses, "krylov").get_ydata(), steps.loss.median())


@pytest.mark.slow
def test_figure4_takes_a_learner_with_no_loss_whose_seeds_stop_at_different_steps():
    saved = load("figure4")
    own = {"method": "m.py:f", "seed": [0, 1, 1], "step": [5, 5, 9], "invariance_error": 1.0}
    own["whitened_verdict"] = ["stable", "stable", "unstable"]
    rows = pd.DataFrame(own).reindex(columns=saved.table.columns)
    _, shares = draw("figure4", with_table(saved, rows)).axes
    assert shares.lines[0].get_xydata().tolist() == [[5, 1], [9, 0.5]]

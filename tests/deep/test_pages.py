"""The examples in the docs that need these libraries."""

import re

import pytest

from tests.support.pages import blocks

pytestmark = pytest.mark.filterwarnings("error:stablerep could not judge")


def test_the_minari_recipe_prints_what_its_comment_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    making, training = (code for code in blocks("docs/cookbook.md", "python") if "minari" in code)
    exec(making, {})
    exec(training, names := {})
    assert capsys.readouterr().out.splitlines()[-1] == re.search(r"print.*  # (.*)", training)[1]
    assert max(abs(episode.observations[0]).max() for episode in names["dataset"].episodes) <= 0.05

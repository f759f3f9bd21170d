"""The examples in the docs that need these libraries."""

import re
import subprocess
import sys

import gymnasium
import minari
import pandas as pd
import pytest
from d3rlpy.algos import DQNConfig
from minari.data_collector import EpisodeBuffer
from stable_baselines3 import DQN

from stablerep.integrations.learner import Learner
from tests.deep.tasks import dataset
from tests.support.pages import ROOT, blocks

pytestmark = pytest.mark.filterwarnings("error:stablerep could not judge")


def record_random_episodes():
    env, episodes = gymnasium.make("CartPole-v1"), []
    env.action_space.seed(0)
    for seed in range(50):
        start, steps = env.reset(seed=seed)[0], []
        while not (steps and any(steps[-1][3:])):
            action = env.action_space.sample()
            steps.append((action, *env.step(action)[:4]))
        actions, seen, rewards, ended, cut = map(list, zip(*steps, strict=True))
        episodes.append(
            EpisodeBuffer(seed, seed, None, [start, *seen], actions, rewards, ended, cut)
        )
    minari.create_dataset_from_buffers("cartpole/random-v0", episodes, env)


@pytest.mark.slow
def test_the_minari_recipe_prints_what_its_comment_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    training = (ROOT / "examples/minari_dqn.py").read_text()
    record_random_episodes()
    exec(training, names := {})
    assert capsys.readouterr().out.splitlines()[-1] == re.search(r"print.*  # (.*)", training)[1]
    assert max(abs(episode.observations[0]).max() for episode in names["dataset"].episodes) <= 0.05


@pytest.mark.parametrize(
    "code",
    [
        code
        for page in ("README.md", "docs/guide/guard.md")
        for code in blocks(page, "python")
        if "Callback(" in code
    ],
)
def test_the_callback_examples_watch_a_short_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    looks, measure = [], Learner.measure
    monkeypatch.setattr(Learner, "measure", lambda *given: looks.append(1) or measure(*given))
    model, algo = DQN("MlpPolicy", "CartPole-v1"), DQNConfig().create()
    code = code.replace("n_steps=100_000", "n_steps=100, n_steps_per_epoch=100")
    exec(
        code.replace("100_000", "200"),
        {"model": model, "algo": algo, "dataset": dataset(discrete=True)},
    )
    assert len(looks) == 1


def test_the_loop_example_stops_once_values_are_far_out_of_range():
    (code,) = (
        code for code in blocks("docs/guide/guard.md", "python") if "stablerep.Guard(" in code
    )
    exec(code, names := {"training": ((1.0, False, 1.2 * step) for step in range(1_000))})
    assert names["step"] == 300


def test_the_guides_study_runs_from_a_family_to_its_tables(tmp_path):
    (script,) = blocks("docs/guide/own-method.md", "python")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    runs = pd.read_csv(tmp_path / "study/survey.csv")
    assert (runs.method.nunique(), {*runs.status}) == (6, {"ok"})
    assert "Wins against schur" in (tmp_path / "study/survey.tex").read_text()
    assert (tmp_path / "ours.pdf").read_bytes().startswith(b"%PDF")

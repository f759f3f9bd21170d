"""The `guard` stage, on runs that are cut short."""

import pandas as pd
import pytest


@pytest.mark.slow
def test_failed_runs_are_repeated_with_each_line_of_their_advice(cli, tmp_path):
    spec = tmp_path / "short.yaml"
    spec.write_text("length: 0.1\nruns: {dqn-cartpole-no-target: 1, cql-cartpole: 1}")
    assert "slower-target, online" in cli("guard", spec).out
    runs = pd.read_csv("outputs/guard/guard.csv").set_index(["setup", "remedy"])
    checks = pd.read_csv("outputs/guard/guard.checks.csv").groupby(["setup", "remedy"])
    assert checks.excess.max().to_dict() == runs.excess.to_dict()
    assert runs.loc["cql-cartpole"].diverging_at.isna().to_dict() == {"none": True}
    hasty = runs.loc["dqn-cartpole-no-target"]
    assert list(hasty.index) == ["none", "slower-target", "layer-norm", "lower-rate"]
    assert hasty.excess["none"] > 2
    assert hasty.excess["slower-target"] < 0.1
    assert checks.q_max.last().nunique() == 5

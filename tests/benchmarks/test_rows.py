"""The benchmarks that call private functions still run, and agree with their peers."""

import pytest

from tests.benchmarks import check, exact


@pytest.mark.slow
def test_the_exact_sweep_agrees_with_plain_numpy(capsys):
    exact.run(rounds=1)
    assert "280 verdicts" in capsys.readouterr().out


@pytest.mark.slow
def test_check_from_disk_agrees_with_bare_products(capsys, monkeypatch):
    monkeypatch.setattr(check, "ROWS", 20_000)
    check.run()
    assert "margins within" in capsys.readouterr().out

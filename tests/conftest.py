import json
import sys
from types import SimpleNamespace

import pytest

from stablerep.cli import main
from stablerep.cli.options import use_one_blas_thread

PARALLEL = "reproduce exact samples sgd td studies survey control guard"
use_one_blas_thread()  # before any test imports NumPy, as the commands do


@pytest.fixture(scope="session")
def rooms():
    from stablerep import load_problem

    return load_problem("four-rooms")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the real command line in this process, in an empty folder. Stages get one job."""
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0):
        words = [str(word) for word in words]
        if words[0] in PARALLEL.split() and "--jobs" not in words:
            words += ["--jobs", "1"]
        monkeypatch.setattr(sys, "argv", ["stablerep", *words])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == code, out + err
        return SimpleNamespace(
            out=out, err=err, json=json.loads(out) if "--json" in words else None
        )

    return run

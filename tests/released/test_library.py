"""A program written against a release keeps working, and keeps its answers."""

import json
import runpy
from pathlib import Path

import pytest

RELEASED = Path(__file__).parent
# Results that CHANGELOG.md corrects. This one is derived in stability/analysis/test_invariance.py.
CORRECTED = {"bf67eb0": {("bounds", "eigenbasis")}, "3c25f90": set()}


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, (*path, key))
    else:
        yield path, value


@pytest.mark.slow
@pytest.mark.parametrize("release", CORRECTED)
def test_a_program_for_a_release_prints_what_it_did_then(release, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(RELEASED / release / "program.py"))
    now = dict(leaves(json.loads(capsys.readouterr().out)))
    then = dict(leaves(json.loads((RELEASED / release / "program.json").read_text())))
    gained = {path[-2] for path in now.keys() - then.keys()}
    assert gained <= {"fields", "errors"}  # a record may gain some
    close = {k: pytest.approx(v, abs=1e-12, rel=1e-6) for k, v in then.items() if type(v) is float}
    assert {k for k, v in (then | close).items() if now[k] != v} == CORRECTED[release]

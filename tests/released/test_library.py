"""A program written against a release keeps working, and keeps its answers."""

import json
import runpy
from pathlib import Path

import pytest

RELEASED = Path(__file__).parent


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, (*path, key))
    else:
        yield path, value


def test_a_program_for_the_first_release_prints_what_it_did_then(capsys):
    runpy.run_path(str(RELEASED / "program.py"))
    now, then = (
        json.loads(capsys.readouterr().out),
        json.loads((RELEASED / "program.json").read_text()),
    )
    close = {k: pytest.approx(v, abs=1e-12, rel=1e-6) for k, v in leaves(then) if type(v) is float}
    assert dict(leaves(now)) == dict(leaves(then)) | close

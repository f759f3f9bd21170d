"""A program written against the release 3c25f90, for what it added and what it kept.

It prints what it finds as JSON. `program.json` holds what that release printed. It writes files
into the working folder. Traces and emphasis are asked only of a model that states its own ξ.
"""

import contextlib
import copy
import dataclasses
import json
import pickle
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse

import stablerep as sr

warnings.simplefilter("ignore")
KEYS = [
    "verdict", "margin", "whitened_verdict", "whitened_margin", "fqe_verdict", "positive_definite",
    "cause", "dimension", "rank", "uncovered_share", "max_expected_step_size", "critical_discount",
    "discount", "stable_share", "relative_td_error",
]  # fmt: skip
FINDING = ["algorithm", "verdict", "margin", "relative_td_error"]


def pick(record, keys):
    return {key: getattr(record, key) for key in keys}


def survives(make, keys):
    """Copy a fresh record in every way, before anything else has read it."""
    expected = pick(record := make(), keys)
    for way in (copy.copy, copy.deepcopy, dataclasses.replace, roundtrip):
        assert pick(way(make()), keys) == expected, way
    for found in (vars(record), dataclasses.asdict(make())):
        assert {key: found[key] for key in keys} == expected
    assert getattr(dataclasses.replace(make(), **{keys[0]: "mine"}), keys[0]) == "mine"
    with contextlib.suppress(dataclasses.FrozenInstanceError):
        setattr(record, keys[0], "mine")
    assert pick(record, keys) == expected
    assert type(record).__name__ in repr(record)
    return expected | {"fields": [entry.name for entry in dataclasses.fields(record)]}


def roundtrip(value):
    return pickle.loads(pickle.dumps(value))


def read(check):
    plain = json.loads(json.dumps(check.to_dict()))
    assert {key: plain[key] for key in KEYS} == pick(check, KEYS)
    assert {key: plain["finding"][key] for key in FINDING} == pick(check.finding, FINDING)
    assert check.to_dict(without=["margin"])["margin"] is None
    assert all(isinstance(text, str) for text in (*check.notes, check.finding.evidence))
    assert len(check.eigenvalues) == len(check.whitened_eigenvalues) == check.transform.shape[1]
    return pick(check, KEYS) | {
        "weights": plain["weights"],
        "finding": pick(check.finding, FINDING),
        "witness": np.shape(check.finding.witness),
        "drivers": len(check.diverging_pairs),
    }


def whiten(check):
    return next(remedy for remedy in check.remedies if remedy.name == "whiten")


def raised(call):
    try:
        call()
    except (sr.InputError, sr.NoRepairError, sr.NoConvergenceError) as error:
        return "InputError" if isinstance(error, sr.InputError) else type(error).__name__


def command(line):
    """Return the exit code of a command, and what it printed with --json."""
    before, sys.argv = sys.argv, ["stablerep", *line.split(), "--quiet"]
    try:
        with Path("out.txt").open("w") as out, contextlib.redirect_stdout(out):
            runpy.run_module("stablerep", run_name="__main__")
    except SystemExit as stop:
        found = {"code": stop.code}
    sys.argv = before
    if "--json" in line:
        plain = json.loads(Path("out.txt").read_text())
        found |= {key: plain[key] for key in KEYS}
        found |= {"finding": {key: plain["finding"][key] for key in FINDING}}
        found |= {"null": [plain[key] is None for key in ("remedies", "weights", "notes")]}
    return found


# One feature that doubles along the target's path, which the data seldom take.
arrays = {
    "P": [[[0, 1], [1, 0]], [[0, 0.9], [1, 0]]], "r": [[0, 1], [2, 0]], "gamma": 0.95,
    "pi": [[0.9, 0.1], [0.8, 0.2]], "xi": [[0.7, 0.1], [0.05, 0.15]], "start": [1, 0],
    "termination": [[0, 0], [0.1, 0]], "available": np.ones((2, 2), bool),
}  # fmt: skip
model, phi = sr.Problem.from_arrays(**arrays, layout="sas"), np.array([[1.0], [1], [3], [2]])
baird, rooms = sr.load_problem("baird"), sr.load_problem("four-rooms", data={"uniform_mix": 0.1})

rng = np.random.default_rng(0)
rows = {"phi": rng.random((400, 3)), "next_phi": rng.random((400, 3)), "reward": rng.random(400)}
rows |= {"terminated": rng.random(400) < 0.1, "continuation": rng.uniform(0.9, 1, 400)}
rows |= {"weight": rng.random(400), "episode": np.arange(400) // 9}
growing = rows["phi"], 2 * rows["next_phi"]
sparse = rows | {key: scipy.sparse.csr_array(rows[key]) for key in ("phi", "next_phi")}
per_action = rows["phi"], np.stack(growing, axis=1)

first, second = (sr.Monitor(0.9, rank_tol=1e-6, bootstrap=5, seed=1) for _ in range(2))
first.update(**{key: column[:150] for key, column in rows.items()})
second.update(**{key: column[150:] for key, column in rows.items()})
merged = copy.deepcopy(first).merge(roundtrip(second))
thin = sr.Monitor(discount=0.9)
thin.update(**sparse)

np.savez("model.npz", **arrays)
np.save("phi.npy", phi)
np.savez("batch.npz", **rows)
np.savez("growing.npz", phi=growing[0], next_phi=growing[1])
scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(phi))
on_model = "--problem model.npz --set problem.layout=sas"


def on_baird():
    return sr.check(baird.example.features, problem=baird)


print(json.dumps({
    "names": [name for name in (
        "Check", "Errors", "Finding", "InputError", "Monitor", "NoConvergenceError",
        "NoRepairError", "Problem", "Remedy", "Verdict", "check", "errors", "features",
        "invariance_bounds", "load_problem", "repair", "stabilise") if name in sr.__all__],
    "records": {
        "Check": survives(on_baird, KEYS),
        "Finding": survives(lambda: on_baird().finding, FINDING),
        "Remedy": survives(lambda: whiten(on_baird()), ["name", "value", "relative_td_error"]),
        "Errors": survives(lambda: sr.errors(model, phi), ["td_error", "invariance_error"]),
    },
    "built": [
        pick(sr.Remedy("trace", 0.5, None), ["name", "value"]),
        pick(sr.Finding("td", sr.Verdict.STABLE, "why", 1.0), [*FINDING, "evidence", "witness"]),
    ],
    "algorithms": {
        f"{name} {trace}": read(sr.check(phi, problem=model, algorithm=name, trace=trace))
        for name, trace in [("td", 0), ("td", 0.9), ("fqe", 0), ("emphatic", 0), ("emphatic", 0.5),
                            ("q-learning", 0)]
    },
    "states": read(sr.check([[1.0], [2.0]], problem=model, discount=0.5)),
    "data": read(sr.check(**rows, discount=0.9, bootstrap=9, seed=1, rank_tol=1e-6)),
    "growing": read(sr.check(*growing, discount=0.9, algorithm="fqe")),
    "per action": read(sr.check(*per_action, discount=0.9, algorithm="q-learning")),
    "environments": read(sr.check(*(side.reshape(100, 4, 3) for side in growing), discount=0.9)),
    "sparse": [
        read(sr.check(**sparse, discount=0.9)),
        read(sr.check(scipy.sparse.csr_matrix(phi), problem=model)),
        read(thin.check()),
    ],
    "monitor": [
        read(merged.check()),
        read(copy.copy(merged).check(algorithm="fqe", trace=0.0, bootstrap=3, seed=2)),
        read(first.check()),
        {key: vars(merged)[key] for key in ("discount", "rank_tol", "bootstrap", "seed")},
    ],
    "stabilise": [
        sr.stabilise(baird.example.features, problem=baird).shape,
        sr.stabilise(*growing, discount=0.9, reduce=True, weight=rows["weight"]).shape,
    ],
    "repair": sr.repair(model, phi, rank_tol=1e-8).shape,
    "features": [
        sr.errors(rooms, sr.features(rooms, "svd", 3, solver="sparse", seed=1)).invariance_error,
        sr.features(model, "orthogonal-schur", 2, steps=5).shape,
    ],
    "bounds": sr.invariance_bounds(model).coverage,
    "problem": [roundtrip(model).values.tolist(), dataclasses.replace(model, discount=0.5).size],
    "raised": [
        raised(lambda: sr.stabilise(*growing, discount=0.9)),
        raised(lambda: sr.check(phi, problem=model, algorithm="fqe", trace=0.5)),
        raised(lambda: sr.check(phi, problem=model, algorithm="none")),
        raised(lambda: first.merge(thin)),
    ],
    "commands": {line: command(line) for line in [
        f"check phi.npy {on_model} --json",
        f"check phi.npy {on_model} --algorithm Emphatic --trace 0.5 --json",
        f"check sparse.npz {on_model} --algorithm q-learning --quick --json",
        "check batch.npz --discount 0.9 --bootstrap 9 --seed 1 --rank-tol 1e-6 --json",
        "check --problem baird --plot spectrum.svg",
        "check batch.npz",
        f"features basis.npz --method Krylov -d 2 {on_model} --discount 0.9 --seed 1",
        "features learned.npz --method schur --learned -d 1 --set steps=5",
        f"repair phi.npy repaired.npz {on_model} --rank-tol 1e-8",
        "repair growing.npz none.npz --discount 0.9",
        "repair growing.npz reduced.npz --discount 0.9 --reduce",
    ]},
    "written": {
        name: {key: array.shape for key, array in np.load(f"{name}.npz").items()}
        for name in ("basis", "learned", "repaired", "reduced")
    } | {"exist": [Path(name).exists() for name in ("spectrum.svg", "none.npz")]},
}))  # fmt: skip

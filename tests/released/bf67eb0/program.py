"""A program written against the release bf67eb0. It uses every public name and argument.

It prints what it finds as JSON. `program.json` holds what that release printed.
"""

import dataclasses
import json
import pickle
import warnings

import numpy as np

import stablerep as sr

warnings.simplefilter("ignore")
KEYS = [
    "verdict",
    "margin",
    "whitened_verdict",
    "whitened_margin",
    "fqe_verdict",
    "positive_definite",
    "cause",
    "dimension",
    "rank",
    "uncovered_share",
    "max_expected_step_size",
    "critical_discount",
    "discount",
    "relative_td_error",
]


def read(check):
    assert isinstance(check, sr.Check)
    assert isinstance(check.verdict, sr.Verdict)
    found = {key: check.to_dict()[key] for key in [*KEYS, "weights"]}
    assert all(getattr(pickle.loads(pickle.dumps(check)), key) == found[key] for key in KEYS)
    assert dataclasses.asdict(check)["rank"] == vars(check)["rank"] == check.transform.shape[1]
    assert dataclasses.replace(check, notes=("mine",)).notes == ("mine",)
    assert isinstance(check.diverging_pairs, tuple)
    spectra = check.eigenvalues, check.whitened_eigenvalues
    return found | {"traces": [s.sum().real for s in spectra], "share": check.stable_share}


def raised(call):
    try:
        call()
    except (sr.InputError, sr.NoRepairError, sr.NoConvergenceError) as error:
        return "InputError" if isinstance(error, sr.InputError) else type(error).__name__


rooms = sr.load_problem(source="four-rooms", discount=0.99, target={"epsilon": 0.1})
chain = sr.Problem.from_arrays(
    P=[[[0, 1], [1, 0]], [[0, 0.5], [1, 0]]], r=[[0, 1], [2, 0]], pi=[[0.9, 0.1], [0.5, 0.5]],
    xi=[[0.1, 0.2], [0.3, 0.4]], gamma=0.9, start=[1, 0], termination=[[0, 0], [0.5, 0]],
    layout="sas",
)  # fmt: skip
phi = sr.features(problem=rooms, method="successor-svd", d=10, solver="dense", seed=0)
learned = sr.features(chain, "schur", 2, learned=True, steps=5, seed=1)
rng = np.random.default_rng(0)
rows = {"phi": rng.normal(size=(400, 3)), "next_phi": rng.normal(size=(400, 3))}
rows |= {"reward": rng.random(400), "terminated": rng.random(400) < 0.1, "weight": rng.random(400)}
monitor = sr.Monitor(discount=0.9, rank_tol=1e-6)
monitor.update(**rows)
baird, stuck = sr.load_problem("baird"), sr.Problem.from_arrays([[0, 1], [0, 1]], [0, 0], xi=[1, 0])
print(json.dumps({
    "model": read(sr.check(phi=phi, problem=rooms, rank_tol=1e-8)) | {"weights": None},
    "discount": read(sr.check([1, 2, 3, 5], problem=chain, discount=0.5)),
    "baird": read(sr.check(baird.example.features, problem=baird)),
    "data": read(sr.check(**rows, discount=0.9, episode=np.arange(400) // 9, bootstrap=9, seed=1)),
    "monitor": read(monitor.check()) | {"set": [monitor.discount, monitor.rank_tol]},
    "errors": vars(sr.errors(problem=rooms, phi=phi, rank_tol=1e-8)),
    "is_errors": isinstance(sr.errors(chain, learned), sr.Errors),
    "repair": sr.repair(problem=rooms, phi=phi, rank_tol=1e-8).shape,
    "bounds": sr.invariance_bounds(problem=chain)._asdict(),
    "problem": [chain.size, chain.discount, chain.name, chain.describe(3), list(chain.notes)],
    "arrays": [a.tolist() for a in (
        chain.values, chain.xi, chain.policy, chain.reward, chain.states, chain.actions,
        chain.step(np.arange(4.0)), chain.transitions.toarray(), *chain.pair_labels())],
    "raised": [raised(lambda: sr.check([1, 2])), raised(lambda: sr.repair(stuck, [1, 2]))],
    "verdicts": list(sr.Verdict),
}, indent=1))  # fmt: skip

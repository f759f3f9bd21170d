# The defaults of `stablerep exact`: Figures 1 and 2. Any key may be left out.
problem:
  source: four-rooms   # a built-in name, a .txt map, an .npz model, a .csv log, or gym:ID
  discount: null       # in [0, 1]; null is the source's own, else 0.99
  goal: continue       # grids: continue | absorb | restart | terminate
  slip: 0.0            # grids: chance that a uniformly random action replaces the chosen one
  target: {epsilon: 0.1, ties: uniform}   # ties: uniform | first; or {file: policy.csv}
  data: {horizon: null, uniform_mix: 0.0}   # xi = (1 - mix) * visits + mix / n

d_max: 40              # score every d from 1 to this, or to n if that is smaller
d_step: 1              # or only d_max, d_max - d_step, and so on
# Table 1. A method that is not defined for the problem is skipped, with a note.
methods: [pvf, laplacian, safe-laplacian, svd, successor-svd, schur, krylov, orthogonal-krylov]
solver: auto           # auto | dense | sparse
seed: 0                # of random, orthogonal-iteration and the sparse solvers' start vectors

# The defaults of `stablerep td`. Any key may be left out.
problem:
  source: four-rooms   # a built-in name, a .txt map, an .npz model, a .csv log, or gym:ID
  discount: null       # in [0, 1]; null is the source's own, else 0.99
  goal: continue       # grids: continue | absorb | restart | terminate
  slip: 0.0            # grids: chance that a uniformly random action replaces the chosen one
  target: {epsilon: 0.1, ties: uniform}   # ties: uniform | first; or {file: policy.csv}
  data: {horizon: 50, uniform_mix: 0.0}   # xi = (1 - mix) * visits + mix / n

algorithm: td          # td | fqe | emphatic | q-learning
trace: 0.0             # λ, for td and emphatic
d_max: 40              # expected updates run for every method and every d up to this
# Table 1. A method that is not defined for the problem is skipped, with a note.
methods: [pvf, laplacian, safe-laplacian, svd, successor-svd, schur, krylov, orthogonal-krylov]
solver: auto           # auto | dense | sparse
seed: 0

# Sampled updates run on these bases. Orthonormal features are huge on rare pairs, so a step size
# this large needs a large batch.
bases:
  - {method: laplacian, d: 10}
  - {method: safe-laplacian, d: 10}
  - {method: svd, d: 10}
  - {method: successor-svd, d: 20}
  - {method: schur, d: 21}
  - {method: krylov, d: 21}
  - {method: orthogonal-krylov, d: 2}
  - {method: orthogonal-krylov, d: 21}
sampled: {batch: 1000000, step_size: 0.3, updates: 5000}
# With a trace or emphasis, a batch is this many streams of experience, each with its own traces.
streams: {batch: 1000, step_size: 0.01, updates: 5000}

# On a textbook example it runs on the example's own features instead, and on them whitened.
example: {batch: 1, step_size: 0.01, updates: 100000}

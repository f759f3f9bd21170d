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

# Sampled updates run on bases listed as [{method: svd, d: 10}, ...], or else on `draws` values of d
# per method, drawn from the seed. By default that is 8 for TD(0), and 1 for the other algorithms.
bases: null
draws: null
# For TD(0), null is derived from each basis. For the others it is 1000000 and 0.3.
sampled: {batch: null, step_size: null, updates: 5000}
# With a trace or emphasis, a batch is this many streams of experience, each with its own traces.
streams: {batch: 1000, step_size: 0.01, updates: 5000}

# On a textbook example it runs on the example's own features instead, and on them whitened.
example: {batch: 1, step_size: 0.01, updates: 100000}

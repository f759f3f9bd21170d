# The defaults of `stablerep td`. Any key may be left out.
problem:
  source: four-rooms   # a built-in name, a .txt map, an .npz model, a .csv log, or gym:ID
  discount: null       # in [0, 1]; null is the source's own, else 0.99
  goal: continue       # grids: continue | absorb | restart | terminate
  slip: 0.0            # grids: chance that a uniformly random action replaces the chosen one
  target: {epsilon: 0.1, ties: uniform}   # ties: uniform | first; or {file: policy.csv}
  data: {horizon: null, uniform_mix: 0.0}   # xi = (1 - mix) * visits + mix / n

algorithm: td          # td | fqe | emphatic | retrace | tdc | q-learning
trace: 0.0             # λ, for td, emphatic and retrace
step_ratio: 1.0        # κ, for tdc
d_max: 40              # expected updates run for every method and every d up to this
# Table 1. A method that is not defined for the problem is skipped, with a note.
methods: [pvf, laplacian, safe-laplacian, svd, successor-svd, schur, krylov, orthogonal-krylov]
solver: auto           # auto | dense | sparse
seed: 0

# Sampled updates run on bases listed as [{method: svd, d: 10}, ...], or else on `draws` values of d
# per method, drawn from the seed. By default that is 8 for TD(0) and TDC, and 1 for the others.
bases: null
draws: null
# By default the batch is 1024 and the step is the advised one. TD(0) and TDC run for as many
# updates as the step needs, unless that is over `updates` (50000). Other runs make `updates` (5000).
sampled: {batch: null, step_size: null, updates: null}
# With a trace or emphasis, a batch is this many streams, which each run one episode after another.
streams: {batch: 1000, step_size: 0.01, updates: 5000}
cost_batch: 32         # td.costs.csv has each stable basis's run at this batch; null leaves it empty

# A textbook example runs on its own features, and on them whitened. Built-in methods are then not drawn.
example: {batch: 1, step_size: 0.01, updates: 100000}

# The defaults of `stablerep samples`: Figure 3. Any key may be left out.
problem:
  source: four-rooms   # a built-in name, a .txt map, an .npz model, a .csv log, or gym:ID
  discount: null       # in [0, 1); null is the source's own, else 0.99
  goal: continue       # grids: continue | absorb | restart | terminate
  slip: 0.0            # grids: chance that a uniformly random action replaces the chosen one
  target: {epsilon: 0.1, ties: uniform}   # ties: uniform | first; or {file: policy.csv}
  data: {horizon: null, uniform_mix: 0.0}   # xi = (1 - mix) * visits + mix / n

# Table 1. A method that is not defined for the problem is skipped, with a note.
methods: [pvf, laplacian, safe-laplacian, svd, successor-svd, schur, krylov, orthogonal-krylov]
solver: auto           # auto | dense | sparse
seeds: 20
known_policy: false    # true: count (s, a, s') only, and take next actions from the true policy

# Error against the number of transitions, at one d.
d: 10
transitions: [1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10]

# Error against d, at one number of transitions; null leaves this out.
d_max: 40
d_max_transitions: 50000

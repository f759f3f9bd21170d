# The defaults of `stablerep sgd`: Figure 4. Any key may be left out.
problem:
  source: four-rooms   # a built-in name, a .txt map, an .npz model, a .csv log, or gym:ID
  discount: null       # in [0, 1]; null is the source's own, else 0.99
  goal: continue       # grids: continue | absorb | restart | terminate
  slip: 0.0            # grids: chance that a uniformly random action replaces the chosen one
  target: {epsilon: 0.1, ties: uniform}   # ties: uniform | first; or {file: policy.csv}
  data: {horizon: null, uniform_mix: 0.0}   # xi = (1 - mix) * visits + mix / n

d: 21
batch: 32
steps: 100000
records: 50            # times that the features are scored, after step 0
seeds: 10
methods: [schur, krylov]

# A recipe starts from the built-in one of its name, or from `base`. docs/internals/studies.md has every key.
recipes:
  schur:
    objective: schur
    optimiser: sgd
    step_size: 4.0
    target_period: 10000
    orthogonality: norms
  krylov:
    objective: krylov
    optimiser: adam
    step_size: 1e-3
    targets: expected  # or rollouts
  bootstrapped-krylov:
    objective: bootstrapped-krylov
    optimiser: adam
    step_size: 3e-3
    schedule: cosine
    target_period: 100
    replay: balanced
    log_size: 2000000
  orthogonal-schur:
    objective: schur
    optimiser: rowwise
    step_size: 1.0
    schedule: cosine-if-noisy
    target_period: null  # two passes over the pairs, and at least 100 steps
    replay: balanced
    orthogonality: qr
    head: identity
    log_size: 2000000
  deflated-krylov: {base: orthogonal-schur, objective: deflated-krylov}

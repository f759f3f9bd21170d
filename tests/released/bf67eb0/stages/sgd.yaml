problem:
  source: map.txt
  discount: 0.9
  goal: absorb
  slip: 0.1
  target: {epsilon: 0.2, ties: first}
  data: {horizon: 20, uniform_mix: 0.1}
d: 2
batch: 8
steps: 40
records: 2
seeds: 2
methods: [schur, mine, rolled, orthogonal-schur]
recipes:
  schur: {step_size: 0.5, target_period: 10}
  rolled: {base: krylov, targets: rollouts}
  mine:
    objective: bootstrapped-krylov
    optimiser: adam
    step_size: 1e-2
    schedule: cosine
    target_period: 5
    replay: balanced
    orthogonality: penalty
    penalty: 0.01
    head: learned
    log_size: 500

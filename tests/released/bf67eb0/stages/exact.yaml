problem:
  source: map.txt
  discount: 0.9
  goal: absorb
  slip: 0.1
  target: {epsilon: 0.2, ties: first}
  data: {horizon: 20, uniform_mix: 0.1}
d_max: 3
methods: [schur, krylov]
solver: dense
seed: 1

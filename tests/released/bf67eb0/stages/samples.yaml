problem:
  source: map.txt
  discount: 0.9
  goal: absorb
  slip: 0.1
  target: {epsilon: 0.2, ties: first}
  data: {horizon: 20, uniform_mix: 0.1}
methods: [svd, schur]
solver: dense
seeds: 2
known_policy: true
d: 1
transitions: [1e4, 1e5]
d_max: 2
d_max_transitions: 1e5

problem: {source: map.txt, discount: 0.9}
d_max: 2
methods: [orthogonal-krylov]
solver: dense
draws: 1
cost_batch: 16
sampled: {batch: null, step_size: null, updates: null}

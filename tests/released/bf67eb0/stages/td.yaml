problem: {source: kolter, p: 0.6}
d_max: 1
methods: [svd]
solver: dense
seed: 2
bases: [{method: svd, d: 1}]
sampled: {batch: 100, step_size: 0.1, updates: 20}
example: {batch: 2, step_size: 0.05, updates: 20}

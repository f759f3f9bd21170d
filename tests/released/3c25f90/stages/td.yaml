problem: {source: map.txt, discount: 0.9}
folder: algorithms
d_max: 2
methods: [svd]
solver: dense
seed: 1
bases: [{method: svd, d: 2}]
sampled: {batch: 100, step_size: 0.1, updates: 20}
streams: {batch: 10, step_size: 0.01, updates: 20}
sweep:
  algorithm: [fqe, emphatic, q-learning]

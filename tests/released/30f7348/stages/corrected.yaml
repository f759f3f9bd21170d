problem: {source: map.txt, discount: 0.9}
folder: corrected
algorithm: tdc
d_max: 2
methods: [orthogonal-krylov]
solver: dense
draws: 1
cost_batch: null
sweep:
  step_ratio: [0.5, 2]

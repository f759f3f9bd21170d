folder: sensitivity
problem: {source: map.txt}
d_max: 1
methods: schur
sweep:
  problem.discount: [0.5, 0.75]

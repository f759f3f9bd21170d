# For `stablerep exact`: full.yaml under each reading of sensitivity.yaml, at every 16th d.
folder: paper/full-sensitivity
d_max: 416
d_step: 16
methods: [schur, safe-laplacian]
sweep:
  problem.goal: [continue, absorb, restart, terminate]
  problem.target.ties: [uniform, first]

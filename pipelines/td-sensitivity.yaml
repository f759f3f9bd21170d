# For `stablerep td`: expected TD(0) under each reading of sensitivity.yaml.
folder: paper/td-sensitivity
bases: []
cost_batch: null
sweep:
  problem.goal: [continue, absorb, restart, terminate]
  problem.target.ties: [uniform, first]

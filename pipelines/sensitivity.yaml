# For `stablerep exact`: the choices that the paper leaves open, in every combination.
folder: paper/sensitivity
sweep:
  problem.goal: [continue, absorb, restart, terminate]
  problem.target.ties: [uniform, first]

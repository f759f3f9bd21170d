# For `stablerep sgd`: the paper's Krylov recipe if its loss also asks for uncorrelated features.
folder: paper/penalty
methods: [krylov]
seeds: 40
records: 1
recipes:
  krylov: {orthogonality: penalty}

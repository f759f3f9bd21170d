# For `stablerep sgd`: the paper's recipes if its layers have biases, which it does not say.
folder: paper/biases
seeds: 40
records: 1
recipes:
  schur: {biases: true}
  krylov: {biases: true}

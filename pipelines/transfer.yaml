# For `stablerep sgd`: our two recipes, unchanged, on two stochastic problems.
folder: studies/transfer
methods: [bootstrapped-krylov, orthogonal-schur]
records: 1
sweep:
  problem:
    - {slip: 0.2}
    - {source: "gym:FrozenLake8x8-v1"}

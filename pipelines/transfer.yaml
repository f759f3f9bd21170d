# For `stablerep sgd`: our recipes, unchanged, on two stochastic problems.
folder: studies/transfer
methods: [bootstrapped-krylov, orthogonal-schur, deflated-krylov]
records: 1
problem: {data: {horizon: 50}}   # on the lake too, in place of its time limit
sweep:
  problem:
    - {slip: 0.2}
    - {source: "gym:FrozenLake8x8-v1"}

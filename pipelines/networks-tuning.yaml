# For `stablerep survey`: the same grid for each loss, on instances that networks.yaml does not use.
# Each loss keeps the point with the lowest median error over its six runs. It needs PyTorch.
folder: studies/networks-tuning
problems:
  mountain-car: {seed: 1000}
  pendulum: {seed: 1000}
  puddle-world: {seed: 1000}
instances: 2
d: [16]
transitions: [2e4]
methods: []
learners:
  - {use: net-fqe, params: &grid {rate: [3e-3, 1e-2], period: [25, 100]}}
  - {use: net-schur, params: *grid}
  - {use: net-krylov, params: *grid}
  - {use: net-horizons, params: *grid}
  - {use: net-pvn, params: *grid}
  - {use: net-bcrl, params: *grid}
  - {use: net-ksme, params: *grid}
  - {use: net-allo, params: *grid}

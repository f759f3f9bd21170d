# For `stablerep survey`: each loss at its best point of networks-tuning.yaml. It needs PyTorch.
folder: studies/networks
problems:
  mountain-car:
  pendulum:
  puddle-world:
instances: 8
d: [16]
transitions: [2e3, 2e4, 2e5]
methods: [values]
learners:
  - neighbours
  - {use: net-fqe, params: {rate: 1e-2, period: 25}}
  - {use: net-schur, params: {rate: 1e-2, period: 25}}
  - {use: net-krylov, params: {rate: 3e-3, period: 25}}
  - {use: net-horizons, params: {rate: 1e-2, period: 100}}
  - {use: net-pvn, params: {rate: 1e-2, period: 100}}
  - {use: net-bcrl, params: {rate: 3e-3, period: 25}}
  - {use: net-ksme, params: {rate: 1e-2, period: 100}}
  - {use: net-allo, params: {rate: 1e-2, period: 25}}
baseline: neighbours

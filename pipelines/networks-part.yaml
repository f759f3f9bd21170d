# For `stablerep survey`: the part of networks.yaml that CI runs, with briefer training.
folder: studies/networks-part
problems:
  mountain-car:
instances: 1
d: [16]
transitions: [2e4]
methods: [values]
learners:
  - neighbours
  - {use: net-fqe, params: &brief {steps: 1000, period: 25}}
  - {use: net-schur, params: *brief}
  - {use: net-krylov, params: *brief}
  - {use: net-horizons, params: *brief}
  - {use: net-pvn, params: *brief}
  - {use: net-bcrl, params: *brief}
  - {use: net-ksme, params: *brief}
  - {use: net-allo, params: *brief}

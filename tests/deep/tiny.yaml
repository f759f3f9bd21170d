# Every part of the `deep` stage, in seconds. Its numbers mean nothing.
steps: 400
transitions: 600
checks: [100, 200]
judged_at: 100
behaviours: [near, opposed]
targets: [none, soft]
tuning: {tasks: MountainCar-v0, architectures: plain, seeds: 10}
held_out: {tasks: [MountainCar-v0, Pendulum-v1], architectures: [plain, deep], seeds: 11}
remedies:
  none: [0.001, 0.01]
  target-network: [10, 100]
  layer-norm: [0.001, 0.01]
  dr3: [0.1, 1]
  schur: [1, 100]
  krylov: [1, 100]

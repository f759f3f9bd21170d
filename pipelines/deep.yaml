# Small critics on logs from Gymnasium tasks: does `health` foresee divergence, and what prevents it?
folder: deep
steps: 10000
transitions: 4000 # in each log
discount: 0.99
checks: [500, 1000, 2000, 4000] # the steps at which the signals are read
judged_at: 1000 # the check that the ROC curves are for
behaviours: [uniform, near, opposed]
targets: [none, soft, periodic]

# The score and its threshold were fixed on these runs. The remedies are tuned on the first seed.
tuning:
  tasks: [CartPole-v1, MountainCar-v0, Pendulum-v1]
  architectures: [plain, greedy, deep, layer-norm]
  seeds: [0, 1]

held_out:
  tasks: [CartPole-v1, MountainCar-v0, Pendulum-v1, Acrobot-v1, MountainCarContinuous-v0]
  architectures: [plain, greedy, deep, wide, layer-norm]
  seeds: [2, 3]

# Each remedy tries the same number of settings.
remedies:
  none: [0.0001, 0.0003, 0.001, 0.003] # step size
  target-network: [10, 30, 100, 300] # steps between copies
  layer-norm: [0.0001, 0.0003, 0.001, 0.003] # step size
  dr3: [0.01, 0.1, 1, 10] # weight of the loss, as in the next two
  schur: [1, 30, 1000, 30000]
  krylov: [1, 30, 1000, 30000]

# What `stablerep survey` runs if it is given no spec.
problems:              # a name, then any keys of `problem`. The name is the default source
  maze:
  garnet:
  chain:
  episodic-maze: {source: maze, goal: terminate}
  four-rooms: {seeds: 8}
instances: 30          # of each family
seeds: 1               # for whatever is random, on each instance

# Each is given a model: the true one (null), or one estimated from so many transitions.
methods:
  [pvf, laplacian, safe-laplacian, svd, successor-svd, schur, krylov, orthogonal-krylov,
   random, values, deflated-krylov, two-sided]
d: [4, 8, 16]
transitions: [null, 1e3, 1e4, 1e5, 1e6]
measure: normalised_error   # or transfer_error, policy_error, relative_td_error
tolerance: 0.1         # solved means stable, with at most this error
baseline: null         # an entrant against which to count wins
labels: {}             # display names, as in {"mine.py:basis": Ours}

# Each is given a log. Training is slow, so they get a part of the survey.
learners: [schur, krylov, orthogonal-schur, bootstrapped-krylov, deflated-krylov]
learning: {instances: 8, largest: true}  # only the largest d and the largest log

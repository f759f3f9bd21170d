# The defaults of `stablerep control`. Any key may be left out.
problem:
  source: four-rooms   # the other keys are in exact.yaml; any problem with a choice of actions

# Table 1. A method that is not defined for the problem is skipped, with a note.
methods: [pvf, laplacian, safe-laplacian, svd, successor-svd, schur, krylov, orthogonal-krylov]
d: [10, 21, 40]        # policy iteration runs at each, with fixed and with refreshed features
iterations: 15         # the first evaluates the uniform policy
epsilon: 0.1           # each later policy is ε-greedy on the last TD fixed point

# Verdicts for TD(0) and Q-learning, on the bases for problem.target, for every d up to this.
d_max: null            # null is the largest of d; 0 leaves them out
solver: auto           # auto | dense | sparse
seed: 0

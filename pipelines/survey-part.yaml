# For `stablerep survey`: the part of survey.yaml that CI regenerates.
problems:
  maze:
  garnet:
  chain:
  episodic-maze: {source: maze, goal: terminate}
  four-rooms:
instances: 5
transitions: [null, 1e4, 1e6]
learners: [orthogonal-schur, deflated-krylov]
learning: {instances: 1, largest: true}

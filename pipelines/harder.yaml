# For `stablerep survey`: larger mazes, whose far corners the data hardly reach.
folder: studies/harder
problems:
  maze-13: {source: maze, options: {size: 13}}
  maze-17: {source: maze, options: {size: 17}}
methods: [schur, orthogonal-krylov, deflated-krylov, two-sided, values]
d: 16
transitions: [null]

problems:
  maze: {options: {size: 4}, instances: 6}
  chain: {options: {states: 6}, instances: 2}
methods: [pvf, orthogonal-krylov, values, mine.py:picky]
learners: [orthogonal-schur]
d: [2, 3]
transitions: [null, 1e4]
tolerance: 0.2
learning: {instances: 1, largest: true, steps: 200}

problem: {source: map.txt, discount: 0.9}
methods: [schur, orthogonal-krylov]
d: [1, 3]
iterations: 3
epsilon: 0.2
d_max: 2
solver: dense
seed: 1

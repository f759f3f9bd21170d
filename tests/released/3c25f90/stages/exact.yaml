problem: {source: map.txt, discount: 0.9}
d_max: 5
d_step: 2
methods: [orthogonal-krylov, bebf]

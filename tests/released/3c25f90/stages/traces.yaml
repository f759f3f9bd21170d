problem: {source: map.txt, discount: 0.9}
algorithm: td
trace: 0.5
d_max: 2
methods: [krylov]
draws: 1
streams: {batch: 10, step_size: 0.01, updates: 20}

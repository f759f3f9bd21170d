# For `stablerep sgd`: d = 28, where the exact Krylov span has no policy error.
folder: studies/wider
methods: [bootstrapped-krylov]
d: 28
records: 1

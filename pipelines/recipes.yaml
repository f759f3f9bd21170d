# For `stablerep sgd`: the paper's recipes and ours, at the paper's budget.
folder: recipes
methods: [schur, orthogonal-schur, krylov, bootstrapped-krylov]

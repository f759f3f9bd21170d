# For `stablerep sgd`: the paper's recipes and ours, at the paper's budget.
folder: studies/recipes
methods: [schur, orthogonal-schur, krylov, bootstrapped-krylov, deflated-krylov]

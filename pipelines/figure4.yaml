# For `stablerep sgd`: the defaults, with enough seeds to judge the paper's claims.
seeds: 40

# For `stablerep samples`: the defaults, with enough seeds to judge the paper's claim.
seeds: 40

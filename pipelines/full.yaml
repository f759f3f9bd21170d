# For `stablerep exact`: the two methods whose claims are about every d, up to all 416 pairs.
folder: paper/full
d_max: 416
methods: [schur, safe-laplacian]

# For `stablerep exact`: the bases behind the picture of TD's values on four rooms.
folder: studies/rooms
methods: [schur, orthogonal-krylov, two-sided]
d_max: 8
d_step: 8

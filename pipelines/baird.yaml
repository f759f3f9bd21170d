# For `stablerep td`: Baird's example, one transition at a time.
folder: paper/baird
problem: {source: baird}
d_max: 7
methods: [schur]

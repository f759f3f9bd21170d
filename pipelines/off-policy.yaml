# For `stablerep survey`: error and stability as the behaviour comes to follow the target.
folder: studies/off-policy
problems:
  maze-0: {source: maze, data: {target_mix: 0}}
  maze-0.25: {source: maze, data: {target_mix: 0.25}}
  maze-0.5: {source: maze, data: {target_mix: 0.5}}
  maze-0.75: {source: maze, data: {target_mix: 0.75}}
  maze-0.9: {source: maze, data: {target_mix: 0.9}}
  maze-1: {source: maze, data: {target_mix: 1}}
  garnet-0: {source: garnet, data: {target_mix: 0}}
  garnet-0.25: {source: garnet, data: {target_mix: 0.25}}
  garnet-0.5: {source: garnet, data: {target_mix: 0.5}}
  garnet-0.75: {source: garnet, data: {target_mix: 0.75}}
  garnet-0.9: {source: garnet, data: {target_mix: 0.9}}
  garnet-1: {source: garnet, data: {target_mix: 1}}
  chain-0: {source: chain, data: {target_mix: 0}}
  chain-0.25: {source: chain, data: {target_mix: 0.25}}
  chain-0.5: {source: chain, data: {target_mix: 0.5}}
  chain-0.75: {source: chain, data: {target_mix: 0.75}}
  chain-0.9: {source: chain, data: {target_mix: 0.9}}
  chain-1: {source: chain, data: {target_mix: 1}}
methods: [laplacian, successor-svd, schur, krylov, orthogonal-krylov, two-sided]
d: 16
transitions: [null]

# For `stablerep td`: runs that test the other algorithms' verdicts. Q-learning is run one update
# at a time, which is what keeps d small.
folder: studies/algorithms
d_max: 6
bases: [{method: svd, d: 5}, {method: successor-svd, d: 5}]
cost_batch: null
sweep:
  algorithm: [fqe, emphatic, q-learning, tdc]

# For `stablerep td`: runs that test the verdicts with eligibility traces.
folder: studies/traces
d_max: 12
bases: [{method: svd, d: 5}, {method: successor-svd, d: 10}]
sweep:
  algorithm: [td, emphatic, retrace]
  trace: [0.5, 0.9]

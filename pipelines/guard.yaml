# Agents under the guard: is it silent on those that succeed, and does its advice help the others?
folder: guard
length: 1 # multiplies the steps of every run
runs: # seeds of each setup in stablerep/studies/guard/setups.py
  dqn-cartpole: 8
  dqn-acrobot: 1
  sac-pendulum: 3
  td3-pendulum: 3
  tqc-pendulum: 2
  cql-cartpole: 8
  cql-acrobot: 8
  cql-pendulum: 2
  iql-pendulum: 2
  iql-mountaincar: 5
  dqn-cartpole-no-target: 5
  dqn-cartpole-high-rate: 4
  td3-pendulum-no-target: 2
  offline-dqn-cartpole: 4
  offline-dqn-acrobot: 3
  offline-ddpg-pendulum: 3

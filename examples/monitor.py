"""Judge frozen features over a replay buffer, batch by batch."""

import numpy as np

import stablerep

rng = np.random.default_rng(0)
hidden = rng.normal(size=(3, 4, 64)).astype(np.float32)


def last_layer(states, actions):  # stands in for your network: (N, 64) float32
    return np.maximum(np.einsum("ni,nij->nj", states, hidden[actions]), 0)


def target_policy(states):  # stands in for your policy: (N, 3) probabilities
    return 0.9 * np.eye(3)[states[:, :3].argmax(axis=1)] + 0.1 / 3


def replay_buffer():  # stands in for your data
    for _ in range(20):
        states = rng.normal(size=(1024, 4)).astype(np.float32)
        actions = rng.integers(3, size=1024)
        next_states = 0.9 * states + 0.3 * np.eye(4, dtype=np.float32)[actions]
        yield states, actions, next_states, rng.random(1024) < 0.01


monitor = stablerep.Monitor(discount=0.99)
for states, actions, next_states, terminated in replay_buffer():
    chances = target_policy(next_states)
    next_phi = sum(
        chances[:, [a]] * last_layer(next_states, np.full_like(actions, a)) for a in range(3)
    )
    # `terminated` only: a step that was cut short by a time limit still bootstraps.
    monitor.update(last_layer(states, actions), next_phi, terminated=terminated)

result = monitor.check()
print(result.verdict, result.cause, round(result.critical_discount, 2))  # unstable span 0.94

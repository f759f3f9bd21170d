"""Guard an offline DQN on a Minari dataset. This needs `pip install minari`, and a dataset.

On 50 episodes of random actions in CartPole, this DQN diverges unless it has LayerNorm.
"""

import d3rlpy
import minari
from d3rlpy.dataset import Episode, create_infinite_replay_buffer

from stablerep.integrations.d3rlpy import GuardCallback

# Minari stores one more observation than actions. `d3rlpy.datasets.get_minari` (2.8) keeps it,
# which misaligns the rows.
dataset = create_infinite_replay_buffer(
    [
        Episode(e.observations[:-1], e.actions[:, None], e.rewards[:, None], e.terminations[-1])
        for e in minari.load_dataset("cartpole/random-v0")
    ]
)

diverged = {}
for layer_norm in (False, True):
    d3rlpy.seed(0)
    encoder = d3rlpy.models.VectorEncoderFactory([64, 64], use_layer_norm=layer_norm)
    config = d3rlpy.algos.DQNConfig(
        encoder_factory=encoder, learning_rate=0.01, target_update_interval=1
    )
    callback = GuardCallback(dataset)
    config.create().fit(dataset, 600, n_steps_per_epoch=200, callback=callback)
    step, last = callback.guard.history[-1]
    diverged[layer_norm] = last.status == "diverging"
print(diverged)  # {False: True, True: False}

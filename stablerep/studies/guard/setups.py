"""The tasks and settings of the study, in each library's own names."""

from dataclasses import dataclass, replace
from typing import Any

# By task: about what a random policy returns, and the return at which a run has succeeded.
RETURNS = {
    "CartPole-v1": (20, 100),
    "Acrobot-v1": (-500, -200),
    "Pendulum-v1": (-1200, -500),
    "MountainCarContinuous-v0": (-30, 50),
}


@dataclass(frozen=True)
class Setup:
    """A run in Stable-Baselines3 or, if it has a `log`, an offline run in d3rlpy."""

    algorithm: str
    task: str
    steps: int
    options: dict[str, Any]
    log: str | None = None  # the behaviour policy that collects the data, from `BEHAVIOURS`
    layer_norm: bool = False

    def but(self, **options: Any) -> "Setup":
        return replace(self, options=self.options | options)


# From the RL Baselines3 Zoo. Exploration lasts a larger share of these shorter runs.
CARTPOLE = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "learning_starts": 1_000,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.3,
    "exploration_final_eps": 0.04,
}
ACROBOT = {
    "learning_rate": 6.3e-4,
    "batch_size": 128,
    "learning_starts": 0,
    "target_update_interval": 250,
    "train_freq": 4,
    "gradient_steps": -1,
    "exploration_fraction": 0.3,
    "exploration_final_eps": 0.1,
}
PENDULUM = {"learning_rate": 1e-3, "batch_size": 64}
# Changes to d3rlpy's defaults, whose target period and learning rate suit millions of updates.
DISCRETE = {"learning_rate": 1e-3, "target_update_interval": 100}
CONTINUOUS = {"actor_learning_rate": 1e-3, "critic_learning_rate": 1e-3, "batch_size": 64}

SOUND = {
    "dqn-cartpole": Setup("DQN", "CartPole-v1", 25_000, CARTPOLE),
    "dqn-acrobot": Setup("DQN", "Acrobot-v1", 20_000, ACROBOT),
    "sac-pendulum": Setup("SAC", "Pendulum-v1", 6_000, PENDULUM),
    "td3-pendulum": Setup("TD3", "Pendulum-v1", 10_000, PENDULUM | {"gamma": 0.98}),
    "tqc-pendulum": Setup("TQC", "Pendulum-v1", 6_000, PENDULUM),
    "cql-cartpole": Setup("DiscreteCQL", "CartPole-v1", 3_000, DISCRETE, "near"),
    "cql-acrobot": Setup("DiscreteCQL", "Acrobot-v1", 3_000, DISCRETE, "near"),
    "cql-pendulum": Setup("CQL", "Pendulum-v1", 2_500, CONTINUOUS, "near"),
    "iql-pendulum": Setup("IQL", "Pendulum-v1", 4_000, CONTINUOUS, "near"),
    "iql-mountaincar": Setup("IQL", "MountainCarContinuous-v0", 3_000, CONTINUOUS, "near"),
}

HASTY = {"learning_rate": 3e-3, "target_update_interval": 1}
UNSOUND = {
    "dqn-cartpole-no-target": Setup("DQN", "CartPole-v1", 14_000, HASTY).but(
        exploration_fraction=0.3
    ),
    "dqn-cartpole-high-rate": Setup("DQN", "CartPole-v1", 8_000, CARTPOLE).but(
        learning_rate=0.1, train_freq=16, gradient_steps=8
    ),
    "td3-pendulum-no-target": Setup("TD3", "Pendulum-v1", 7_000, PENDULUM).but(
        tau=1.0, gamma=0.999, learning_rate=3e-3
    ),
    "offline-dqn-cartpole": Setup("DQN", "CartPole-v1", 3_000, HASTY, "uniform"),
    "offline-dqn-acrobot": Setup("DQN", "Acrobot-v1", 3_000, HASTY, "near"),
    "offline-ddpg-pendulum": Setup("DDPG", "Pendulum-v1", 3_000, CONTINUOUS, "near").but(
        tau=1.0, critic_learning_rate=3e-3
    ),
}
SETUPS = SOUND | UNSOUND

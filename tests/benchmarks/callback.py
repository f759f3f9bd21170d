"""What `HealthCallback` adds at its defaults to SB3's DQN with two hidden layers of 256.

Two whole runs differ by more than 5% on a shared machine, so this times the callback inside one
run, against the rest of that run. All else is at SB3's defaults, which train on every fourth step.
"""

import sys
import time

from stable_baselines3 import DQN

from stablerep.integrations.sb3 import HealthCallback

STEPS, MOST = 40_000, 0.05


class Timed(HealthCallback):
    spent = 0.0

    def on_step(self):
        start = time.process_time()
        going = super().on_step()
        self.spent += time.process_time() - start
        return going


if __name__ == "__main__":
    model = DQN("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [256, 256]}, seed=0)
    callback, start = Timed(), time.process_time()
    model.learn(STEPS, callback=callback)
    training = time.process_time() - start - callback.spent
    for step, found in callback.history:
        print(f"step {step}: {found}")
    share = callback.spent / training
    print(f"training {training:.1f} s, callback {callback.spent:.2f} s: it adds {share:.1%}")
    if len(callback.history) != STEPS // callback.every or share >= MOST:
        sys.exit(f"MISSED: the callback must judge every time, and add under {MOST:.0%}.")

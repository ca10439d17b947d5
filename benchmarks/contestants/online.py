"""The settings that every library is given for online RL.

Actors and critics have two layers of `width`. Off-policy learners make one update a step.
The wide SAC, and PPO on Hopper, have the batch sizes and rollouts of SB3's defaults.
"""

from typing import NamedTuple

WARMUP = 100
EPOCHS = 10


class Work(NamedTuple):
    algo: str
    env: str
    envs: int
    width: int
    batch: int
    rollout: int = 0


ONLINE = {
    "sac-64": Work("sac", "Pendulum-v1", 1, 64, 128),
    "td3-64": Work("td3", "Pendulum-v1", 1, 64, 128),
    "sac-256": Work("sac", "Pendulum-v1", 1, 256, 256),
    "ppo-cartpole": Work("ppo", "CartPole-v1", 8, 64, 256, rollout=128),
    "ppo-hopper": Work("ppo", "Hopper-v4", 1, 64, 64, rollout=2048),
}

"""The settings that every library is given for learning by playing, and the peers' stopwatch.

Actors and critics have two layers of `width`. Off-policy learners make one update a step.
The wide SAC and TD3, and PPO on Hopper, have the batch sizes and rollouts of SB3's defaults.
"""

import time
from typing import NamedTuple

WARMUP = 100
EPOCHS = 10


class Work(NamedTuple):
    algo: str
    env: str
    envs: int
    width: int
    batch: int
    untimed: int
    """Steps that cover the warm-up and all compiling."""
    timed: int
    rollout: int = 0


ONLINE = {
    "sac-64": Work("sac", "Pendulum-v1", 1, 64, 128, 200, 400),
    "td3-64": Work("td3", "Pendulum-v1", 1, 64, 128, 200, 600),
    "sac-256": Work("sac", "Pendulum-v1", 1, 256, 256, 150, 150),
    "td3-256": Work("td3", "Pendulum-v1", 1, 256, 256, 150, 300),
    "ppo-cartpole": Work("ppo", "CartPole-v1", 8, 64, 256, 2048, 8192, rollout=128),
    "ppo-hopper": Work("ppo", "Hopper-v4", 1, 64, 64, 2048, 2048, rollout=2048),
}


def time_peer(library, name):
    """Steps a second of Stable-Baselines3, or of SBX, which has the same interface."""
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    work = ONLINE[name]
    settings = {"batch_size": work.batch, "policy_kwargs": {"net_arch": [work.width] * 2}}
    if work.algo == "ppo":
        settings |= {"n_steps": work.rollout, "n_epochs": EPOCHS}
    else:
        settings |= {"learning_starts": WARMUP, "train_freq": 1, "gradient_steps": 1}
    if work.algo == "td3":
        settings["action_noise"] = NormalActionNoise([0.0], [0.1])
    env = make_vec_env(work.env, work.envs)
    model = getattr(library, work.algo.upper())("MlpPolicy", env, device="cpu", **settings)
    model.learn(work.untimed)
    before, began = model.num_timesteps, time.perf_counter()
    model.learn(work.timed, reset_num_timesteps=False)
    model.predict(env.reset())  # Waits for any update that JAX has yet to finish.
    return (model.num_timesteps - before) / (time.perf_counter() - began)

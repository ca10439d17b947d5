"""Cloning with `imitation`: two layers of 64, batch 64, with its logging and progress bar off."""

import sys
import time

import numpy as np
from gymnasium import spaces
from imitation.algorithms import bc
from imitation.data.types import Transitions
from imitation.util import logger
from stable_baselines3.common.policies import ActorCriticPolicy

UPDATES = 1500

data = np.load(f"{sys.argv[2]}/mujoco/hopper_demos.npz")
observations, actions = data["observations"], data["actions"].clip(-1, 1)
infos, dones = np.array([{}] * len(actions)), data["terminals"].astype(bool)
seen, taken = spaces.Box(-np.inf, np.inf, (11,)), spaces.Box(-1, 1, (3,))
learner = bc.BC(
    observation_space=seen,
    action_space=taken,
    demonstrations=Transitions(observations, actions, infos, data["next_observations"], dones),
    # Cloning never uses the value network, so it is made as small as can be.
    policy=ActorCriticPolicy(seen, taken, lambda _: 1e-3, net_arch={"pi": [64, 64], "vf": []}),
    batch_size=64,
    rng=np.random.default_rng(0),
    custom_logger=logger.configure(".", format_strs=[]),
)
learner.train(n_batches=100, progress_bar=False, log_interval=10**9)
began = time.perf_counter()
learner.train(n_batches=UPDATES, progress_bar=False, log_interval=10**9)
print(UPDATES / (time.perf_counter() - began))

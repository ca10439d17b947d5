"""Cloning with d3rlpy: two layers of 64, batch 64, with its logging and progress bar off."""

import sys
import time

import d3rlpy
import numpy as np

UPDATES = 1500

data = np.load(f"{sys.argv[2]}/mujoco/hopper_demos.npz")
dataset = d3rlpy.dataset.MDPDataset(
    data["observations"],
    data["actions"].clip(-1, 1),
    data["rewards"],
    data["terminals"],
    data["timeouts"],
)
encoder = d3rlpy.models.VectorEncoderFactory([64, 64])
learner = d3rlpy.algos.BCConfig(batch_size=64, encoder_factory=encoder).create()


def fit(updates):
    silent = d3rlpy.logging.NoopAdapterFactory()
    learner.fit(dataset, updates, updates, logger_adapter=silent, show_progress=False)


fit(100)
began = time.perf_counter()
fit(UPDATES)
print(UPDATES / (time.perf_counter() - began))

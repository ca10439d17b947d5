"""d3rlpy's CQL with its defaults, on the medium Pendulum log. It gives up after 900 seconds.

It cannot read RLlib's files, so it is handed the log as an npz."""

import sys
import time

import d3rlpy
import races
from with_d3rlpy import SILENT, from_npz, mean_return

EVERY = 250
DEADLINE = time.monotonic() + 900

_, path, seed = sys.argv[1:]
dataset = from_npz(path)
d3rlpy.seed(int(seed))
learner = d3rlpy.algos.CQLConfig().create()
for _ in learner.fitter(dataset, 10**6, EVERY, **SILENT):
    score = mean_return(learner, "Pendulum-v1", races.PENDULUM_EPISODES, int(seed), action_scale=2)
    if score >= races.PENDULUM_TARGET or time.monotonic() > DEADLINE:
        break
print(learner.grad_step, score)

"""d3rlpy's IQL with its defaults, on the medium Pendulum log.

It cannot read RLlib's files, so it is handed the log as an npz."""

import sys

import d3rlpy
import races
from stopwatch import TRIAL
from with_d3rlpy import SILENT, from_npz, mean_return

EVERY = 5 if TRIAL else 250

_, path, seed = sys.argv[1:]
dataset = from_npz(path)
d3rlpy.seed(int(seed))
learner = d3rlpy.algos.IQLConfig().create()
for _ in learner.fitter(dataset, 10**9, EVERY, **SILENT):
    score = mean_return(learner, "Pendulum-v1", races.PENDULUM_EPISODES, int(seed), action_scale=2)
    if score >= races.PENDULUM_TARGET:
        break
print("reached")

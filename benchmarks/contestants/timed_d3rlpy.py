"""d3rlpy's IQL or ReBRAC on a locomotion log: its defaults, but for standardised observations and
batches of 256. Given 0 updates it prints how many it makes a second, and otherwise its return."""

import sys
import time

import d3rlpy
from with_d3rlpy import SILENT, from_npz, mean_return

algo, path, env_id, updates, seed = sys.argv[1:]
dataset = from_npz(path)
d3rlpy.seed(int(seed))
config = {"iql": d3rlpy.algos.IQLConfig, "rebrac": d3rlpy.algos.ReBRACConfig}[algo]
scaler = d3rlpy.preprocessing.StandardObservationScaler()
learner = config(observation_scaler=scaler, batch_size=256).create()
if int(updates):
    learner.fit(dataset, int(updates), int(updates), **SILENT)
    print(mean_return(learner, env_id, 10, int(seed)))
else:
    marks = [time.perf_counter() for _ in learner.fitter(dataset, 300, 50, **SILENT)]
    print(250 / (marks[-1] - marks[0]))

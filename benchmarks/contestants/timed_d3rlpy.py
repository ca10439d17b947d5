"""d3rlpy's IQL or ReBRAC on a locomotion log for so many seconds, with standardised observations
and otherwise its defaults, or with two layers of 64. It prints its return."""

import sys
import time

import d3rlpy
from with_d3rlpy import SILENT, from_npz, mean_return

algo, width, path, env_id, seconds, seed = sys.argv[1:]
dataset = from_npz(path)
d3rlpy.seed(int(seed))
layers = d3rlpy.models.VectorEncoderFactory([int(width)] * 2)
settings = {
    "observation_scaler": d3rlpy.preprocessing.StandardObservationScaler(),
    "batch_size": 256,
    "actor_encoder_factory": layers,
    "critic_encoder_factory": layers,
}
if algo == "iql":
    learner = d3rlpy.algos.IQLConfig(**settings, value_encoder_factory=layers).create()
else:
    learner = d3rlpy.algos.ReBRACConfig(**settings).create()
began = None
for _ in learner.fitter(dataset, 10**7, 50, **SILENT):
    began = began or time.perf_counter()  # Its start-up is not counted.
    if time.perf_counter() - began > float(seconds):
        break
print(learner.grad_step, mean_return(learner, env_id, 10, int(seed)))

"""d3rlpy's updates a second on the Hopper demonstrations, with its logging and progress bar off."""

import sys
import time

from d3rlpy import algos, models
from with_d3rlpy import SILENT, from_npz

work, samples = sys.argv[1:]
dataset = from_npz(f"{samples}/mujoco/hopper_demos.npz")
narrow, wide = (models.VectorEncoderFactory([width] * 2) for width in (64, 256))
both = {"batch_size": 256, "actor_encoder_factory": wide, "critic_encoder_factory": wide}
config, updates = {
    "cloning": (algos.BCConfig(batch_size=64, encoder_factory=narrow), 1500),
    # Neither side learns the entropy's weight or the multiplier.
    "cql": (algos.CQLConfig(**both, alpha_learning_rate=0, temp_learning_rate=0), 30),
    "iql": (algos.IQLConfig(**both, value_encoder_factory=wide), 200),
}[work]
learner = config.create()
learner.fit(dataset, updates // 10, updates // 10, **SILENT)
began = time.perf_counter()
learner.fit(dataset, updates, updates, **SILENT)
print(updates / (time.perf_counter() - began))

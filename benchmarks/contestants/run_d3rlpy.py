"""d3rlpy's updates a second, with its logging and progress bar off."""

import sys

import numpy as np
from d3rlpy import algos, dataset, models, preprocessing
from pictures import BATCH, CONVOLUTIONS, FEATURES, STEPS, pictures
from stopwatch import torch_rate
from with_d3rlpy import SILENT, from_npz

work, samples = sys.argv[1:]
narrow, wide = (models.VectorEncoderFactory([width] * 2) for width in (64, 256))
small = models.PixelEncoderFactory(list(map(list, CONVOLUTIONS)), FEATURES)
both = {"batch_size": 256, "actor_encoder_factory": wide, "critic_encoder_factory": wide}
seeing = {"batch_size": BATCH, "observation_scaler": preprocessing.PixelObservationScaler()}
config, least = {
    "bc-64": (algos.BCConfig(batch_size=64, encoder_factory=narrow), 30),
    "bc-256": (algos.BCConfig(batch_size=256, encoder_factory=wide), 10),
    "images": (algos.BCConfig(**seeing), 2),
    "images-small": (algos.BCConfig(**seeing, encoder_factory=small), 4),
    # Neither side learns the entropy's weight or the multiplier.
    "cql": (algos.CQLConfig(**both, alpha_learning_rate=0, temp_learning_rate=0), 1),
    "iql": (algos.IQLConfig(**both, value_encoder_factory=wide), 5),
}[work]
if work.startswith("images"):
    data = dataset.MDPDataset(*pictures(), np.zeros(STEPS), np.arange(STEPS) == STEPS - 1)
else:
    data = from_npz(f"{samples}/mujoco/hopper_demos.npz")
learner = config.create()
print(torch_rate(lambda updates: learner.fit(data, updates, updates, **SILENT), least))

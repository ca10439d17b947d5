"""Updates a second of cloning with `imitation`, with its logging and progress bar off."""

import sys

import numpy as np
from gymnasium import spaces
from imitation.algorithms import bc
from imitation.data.types import Transitions
from imitation.util import logger
from pictures import BATCH, CONVOLUTIONS, FEATURES, pictures
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN
from stopwatch import torch_rate
from torch import nn


class SmallCNN(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, FEATURES)
        layers, (channels, side, _) = [], space.shape
        for filters, kernel, stride in CONVOLUTIONS:
            layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU()]
            channels, side = filters, (side - kernel) // stride + 1
        dense = nn.Linear(channels * side**2, FEATURES)
        self.layers = nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())

    def forward(self, images):
        return self.layers(images)


work, samples = sys.argv[1:]
batch, network, least = {
    # Cloning never uses the value network, so it is made as small as can be.
    "bc-64": (64, {"net_arch": {"pi": [64, 64], "vf": []}}, 30),
    "bc-256": (256, {"net_arch": {"pi": [256, 256], "vf": []}}, 10),
    "images": (BATCH, {"net_arch": [], "features_extractor_class": NatureCNN}, 2),
    "images-small": (BATCH, {"net_arch": [], "features_extractor_class": SmallCNN}, 4),
}[work]
if work.startswith("images"):
    observations, actions = pictures()
    seen = spaces.Box(0, 255, observations.shape[1:], np.uint8)
else:
    data = np.load(f"{samples}/mujoco/hopper_demos.npz")
    observations, actions = data["observations"], data["actions"].clip(-1, 1)
    seen = spaces.Box(-np.inf, np.inf, observations.shape[1:])
taken = spaces.Box(-1, 1, actions.shape[1:])
infos, dones = np.array([{}] * len(actions)), np.zeros(len(actions), bool)
learner = bc.BC(
    observation_space=seen,
    action_space=taken,
    # It requires next observations, which cloning does not use.
    demonstrations=Transitions(observations, actions, infos, observations, dones),
    policy=ActorCriticPolicy(seen, taken, lambda _: 1e-3, **network),
    batch_size=batch,
    rng=np.random.default_rng(0),
    device="cpu",
    custom_logger=logger.configure(".", format_strs=[]),
)
quietly = {"progress_bar": False, "log_interval": 10**9}
print(torch_rate(lambda updates: learner.train(n_batches=updates, **quietly), least))

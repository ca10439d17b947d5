"""`imitation`'s GAIL with PPO: 8 × 512 steps a round, batch 128, two layers of 64, and inputs
standardised for both policy and discriminator."""

import sys

import numpy as np
import races
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stopwatch import TRIAL

_, samples, seed = sys.argv[1:]
data = {k: v[:: races.THIN] for k, v in np.load(f"{samples}/mujoco/hopper_demos.npz").items()}
demos = Transitions(
    data["observations"],
    data["actions"].clip(-1, 1),
    np.array([{}] * len(data["actions"])),
    data["next_observations"],
    data["terminals"].astype(bool),
)
env, eval_env = (
    make_vec_env("Hopper-v4", count, int(seed)) for count in (8, races.HOPPER_EPISODES)
)
network = {"net_arch": [64, 64], "features_extractor_class": NormalizeFeaturesExtractor}
ppo = PPO(
    "MlpPolicy",
    env,
    n_steps=512,
    batch_size=128,
    policy_kwargs=network,
    seed=int(seed),
    device="cpu",
)
gail = GAIL(
    demonstrations=demos,
    demo_batch_size=len(demos),
    venv=env,
    gen_algo=ppo,
    reward_net=BasicRewardNet(
        env.observation_space, env.action_space, normalize_input_layer=RunningNorm
    ),
    n_disc_updates_per_round=8,
    allow_variable_horizon=True,
    custom_logger=logger.configure(".", format_strs=[]),
)
score = -np.inf
while score < races.HOPPER_TARGET:
    gail.train((1 if TRIAL else 5) * 8 * 512)
    score, _ = evaluate_policy(ppo.policy, eval_env, races.HOPPER_EPISODES)
print("reached")

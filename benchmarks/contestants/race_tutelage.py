"""Default settings, until an evaluation meets the target."""

import sys

import races

import tutelage

algo, samples, seed = sys.argv[1:]
HOPPER = {
    "env": "Hopper-v4",
    "data": {"source": f"{samples}/mujoco/hopper_demos.npz", "thin": races.THIN},
    "stop_at_return": races.HOPPER_TARGET,
    "evaluation": {"every": 5000, "episodes": races.HOPPER_EPISODES},
}
PENDULUM = {
    "env": "Pendulum-v1",
    "data": f"{samples}/rllib_json/pendulum_medium_sac_50eps.zip",
    "action_units": "normalized",
    "stop_at_return": races.PENDULUM_TARGET,
    "evaluation": {"every": 500, "episodes": races.PENDULUM_EPISODES},
}
config = HOPPER if algo == "gail" else PENDULUM
run = tutelage.train(config, algo=algo, seed=int(seed), quiet=True)
print("reached" if run.evaluation.return_mean >= config["stop_at_return"] else "missed")

"""Default settings, until an evaluation meets the target."""

import sys

import races

import tutelage

race, samples, seed = sys.argv[1:]
CONFIGS = {
    "gail": {
        "algo": "gail",
        "env": "Hopper-v4",
        "data": {"source": f"{samples}/mujoco/hopper_demos.npz", "thin": races.THIN},
        "stop_at_return": races.HOPPER_TARGET,
        "evaluation": {"every": 5000, "episodes": races.HOPPER_EPISODES},
    },
    "offline": {
        "algo": "cql",
        "env": "Pendulum-v1",
        "data": f"{samples}/rllib_json/pendulum_medium_sac_50eps.zip",
        "action_units": "normalized",
        "stop_at_return": races.PENDULUM_TARGET,
        "evaluation": {"every": 500, "episodes": races.PENDULUM_EPISODES},
    },
}
run = tutelage.train(CONFIGS[race], seed=int(seed), quiet=True)
print(run.env_steps or run.updates, run.evaluation.return_mean)

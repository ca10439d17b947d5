"""Ordinary runs, timed from their own log: from its first line, after compiling, to its last."""

import json
import sys

from online import EPOCHS, ONLINE, WARMUP

import tutelage

name, samples = sys.argv[1:]


def from_data(algo, steps, width, batch, **more):
    return {
        "algo": algo,
        "data": f"{samples}/mujoco/hopper_demos.npz",
        "steps": steps,
        "log_every": steps // 10,
        "action_bounds": [-1, 1],
        "learner": {"hidden": [width] * 2, "batch_size": batch, **more},
    }


def playing(work):
    learner = {"hidden": [work.width] * 2, "batch_size": work.batch}
    if work.algo == "ppo":
        learner |= {"rollout_steps": work.rollout, "epochs": EPOCHS}
    else:
        learner |= {"warmup_steps": WARMUP, "updates_per_step": 1}
    return {
        "algo": work.algo,
        "env": work.env,
        "envs": work.envs,
        "learner": learner,
        "steps": work.untimed + 3 * work.timed,
        "log_every": work.untimed,
        "evaluation": {"every": 0},
    }


FROM_DATA = {
    "cloning": from_data("bc", 60_000, 64, 64),
    "cql": from_data("cql", 200, 256, 256, activation="relu"),
    "cql-exact": from_data("cql", 70, 256, 256, activation="relu", gradient="exact"),
    "iql": from_data(
        "iql", 800, 256, 256, activation="relu", objective="likelihood", critic_layer_norm=False
    ),
}
run = tutelage.train(FROM_DATA.get(name) or playing(ONLINE[name]), quiet=True)
first, *_, last = map(json.loads, (run.path / "metrics.jsonl").read_text().splitlines())
count = "env_steps" if run.env_steps else "updates"
print((last[count] - first[count]) / (last["seconds"] - first["seconds"]))

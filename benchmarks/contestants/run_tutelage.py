"""Updates or steps a second of ordinary runs, which log a few times a second as they go."""

import math
import sys
import time
from pathlib import Path

import numpy as np
from online import EPOCHS, ONLINE, WARMUP
from pictures import BATCH, pictures
from stopwatch import TRIAL, WINDOW

import tutelage

sys.path.append(str(Path(__file__).parents[2] / "examples"))

ENDLESS = 10**8
SHRUNK = 10 if TRIAL else 1

name, samples = sys.argv[1:]


def from_data(algo, log_every, width, batch, data=f"{samples}/mujoco/hopper_demos.npz", **more):
    """Nothing is held out, as with the peers, so no twin trains for early stopping."""
    return {
        "algo": algo,
        "data": {"sources": [data], "held_out": 0},
        "log_every": log_every // SHRUNK,
        "action_bounds": [-1, 1],
        "learner": {"hidden": [width] * 2, "batch_size": batch, **more},
    }


def from_images():
    frames, actions = pictures()
    episode = tutelage.Episode(np.ascontiguousarray(frames.transpose(0, 2, 3, 1)), actions)
    return from_data("bc", 20, 64, BATCH, tutelage.Dataset([episode]))


def flow_preset():
    """On PushT's keypoints, it chooses a window of 2 and chunks of 16."""
    data = {"sources": [f"{samples}/human/pusht_keypoints.npz"], "held_out": 0}
    return {"algo": "flow", "data": data, "log_every": 100 // SHRUNK}


def from_noise(steps):
    """Episodes of Hopper's sizes."""
    noise = np.random.default_rng(0).uniform(-1, 1, (steps // SHRUNK // 1000, 1000, 14)).astype("f")
    episodes = [tutelage.Episode(rows[:, :11], rows[:, 11:]) for rows in noise]
    return from_data("bc", 2500, 64, 64, tutelage.Dataset(episodes))


def online_config(name, log_every, **env):
    work = ONLINE[name]
    learner = {"hidden": [work.width] * 2, "batch_size": work.batch}
    if work.algo == "ppo":
        learner |= {"rollout_steps": work.rollout, "epochs": EPOCHS}
    else:
        learner |= {"warmup_steps": WARMUP, "updates_per_step": 1}
    return {
        "algo": work.algo,
        "env": {"id": work.env} | env,
        "envs": work.envs,
        "learner": learner,
        "log_every": log_every,
        "evaluation": {"every": 0},
    }


def with_replay(steps):
    """The warm-up fills it."""
    config = online_config("sac-64", 400) | {"envs": 8}
    config["learner"] |= dict.fromkeys(("buffer_size", "warmup_steps"), steps // SHRUNK)
    return config


def lasting(steps):
    return online_config("sac-64", 200 // SHRUNK) | {"envs": 4, "steps": steps // SHRUNK}


def rate(config):
    """From the second line of the log that counts updates, by when all is compiled. A run with a
    length is timed to its end, and any other for the window."""
    marks, window = [], math.inf if "steps" in config else WINDOW

    def note(line):
        if line["updates"]:
            marks.append((line["env_steps"] or line["updates"], time.perf_counter()))
        return len(marks) > 2 and marks[-1][1] - marks[1][1] >= window

    tutelage.train({"steps": ENDLESS} | config, callback=note, quiet=True)
    return (marks[-1][0] - marks[1][0]) / (marks[-1][1] - marks[1][1])


AS_D3RLPY = {"activation": "relu", "objective": "likelihood", "critic_layer_norm": False}
CONFIGS = {
    "bc-64": lambda: from_data("bc", 2500, 64, 64),
    "bc-256": lambda: from_data("bc", 250, 256, 256),
    "images": from_images,
    "flow": flow_preset,
    "cql": lambda: from_data("cql", 20, 256, 256, activation="relu"),
    "cql-exact": lambda: from_data("cql", 10, 256, 256, activation="relu", gradient="exact"),
    "iql": lambda: from_data("iql", 50, 256, 256, **AS_D3RLPY),
    "sac-64": lambda: online_config("sac-64", 200),
    "td3-64": lambda: online_config("td3-64", 200),
    "sac-256": lambda: online_config("sac-256", 64),
    "ppo-cartpole": lambda: online_config("ppo-cartpole", 8192),
    "ppo-pool": lambda: online_config("ppo-cartpole", 8192, pool=True),
    "ppo-jax": lambda: online_config(
        "ppo-cartpole", 32_768, id="jax_cartpole:CartPole", default_time_limit=500
    ),
    "ppo-hopper": lambda: online_config("ppo-hopper", 2048),
    "dataset-1": lambda: from_noise(100_000),
    "dataset-10": lambda: from_noise(1_000_000),
    "replay-1": lambda: with_replay(20_000),
    "replay-10": lambda: with_replay(200_000),
    "length-1": lambda: lasting(2000),
    "length-10": lambda: lasting(20_000),
}
print(rate(CONFIGS[name]()))

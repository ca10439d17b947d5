"""Policies that remember, each beside a control, and what a window costs in memory (Linux).

python benchmarks/remembering.py [returns] [memory]
"""

import contextlib
import multiprocessing
import os
import resource
import sys
import tempfile
import types
from pathlib import Path

import gymnasium
import numpy as np

import tutelage

sys.path += [str(Path(__file__).parent.parent / folder) for folder in ("examples", "tests")]
import agent_toys
import forks
from cue import Cue, cue_demonstrations

SEEDS = (1, 2, 3)


def log(seed):
    shown = forks.positions_only(types.SimpleNamespace(seed=seed))
    return [
        tutelage.Episode(e.observations, e.actions, np.ones(len(e)), e.terminated, e.truncated)
        for e in shown
    ]


GRU, LSTM = {"memory": "gru"}, {"memory": "lstm"}
ROWS = [
    (forks.without_speeds, "ppo", 100_000, None, [GRU, LSTM, {"window": 2}, {}]),
    (forks.without_speeds, "iql", None, log, [{"window": 4}, {}]),
    (Cue, "bc", 500, lambda _: cue_demonstrations(), [GRU, LSTM, {}]),
    (Cue, "ppo", 30_000, None, [GRU, LSTM, {}]),
    (agent_toys.Carts, "ppo", 50_000, None, [{}]),
    (agent_toys.Carts, "dqn", 50_000, None, [{}]),
]


def earned(env, algo, steps, data, policy, seed):
    settings = {"policy": policy, "evaluation.every": 0, "seed": seed, "data": data and data(seed)}
    run = tutelage.train(settings, algo=algo, env=env, steps=steps, quiet=True)
    episodes = 200 if env is Cue else 30
    return tutelage.evaluate(run, env=env, episodes=episodes, seed=1000 + seed).return_mean


class Static(gymnasium.Env):
    """Pictures of noise."""

    observation_space = gymnasium.spaces.Box(0, 255, (48, 48, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        seen = self.np_random.integers(256, size=(48, 48, 3), dtype=np.uint8)
        return seen, 0.0, self.np_random.random() < 0.01, False, {}


def peak_megabytes(task, window):
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=Path.cwd())  # Compiling takes memory too.
    rng, settings = np.random.default_rng(0), {"policy.window": window, "evaluation.every": 0}
    if task == "dqn, 60,000 pictures in replay":
        settings |= {"algo": "dqn", "env": Static, "steps": 60_000, "learner.warmup_steps": 59_900}
    else:
        shape, steps, dtype = (
            ((48, 48, 3), 60, np.uint8) if "pictures" in task else ((64,), 1000, "f")
        )
        seen = (rng.integers(256, size=(1000, *shape), dtype=np.uint8) for _ in range(steps))
        data = [tutelage.Episode(each.astype(dtype), rng.integers(2, size=1000)) for each in seen]
        settings |= {"algo": "bc", "data": data, "steps": 20}
    tutelage.train(settings, quiet=True)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def returns():
    for *task, policies in ROWS:
        for policy in policies:
            found = ", ".join(f"{earned(*task, policy, seed):.3g}" for seed in SEEDS)
            print(f"{task[0].__name__}, {task[1]}, {policy}: {found}", flush=True)


def memory():
    tasks = "bc, a million vectors", "bc, 60,000 pictures", "dqn, 60,000 pictures in replay"
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        for task in tasks:
            one, eight = (fresh.apply(peak_megabytes, (task, window)) for window in (1, 8))
            print(f"{task}: {one} MB, and {eight} MB with a window of 8", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or ("returns", "memory"):
            {"returns": returns, "memory": memory}[name]()

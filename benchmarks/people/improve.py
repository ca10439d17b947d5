"""Improving on people's demonstrations with default settings: one line of JSON for each run.

    python benchmarks/people/improve.py pusht door [--seeds 11 12 13]

`steps` counts the guard's trials and, at their longest, the episodes that chose the clone.
`dip` is the lowest success of any 80 episodes in a row while it trained, trials included.
"""

import argparse
import json
import tempfile

import gymnasium
import numpy as np
from run_tutelage import DOOR, PUSHT, door, pusht

import tutelage
from tutelage.collect.local import TRAINING_SEED
from tutelage.envs.backends import SEED_STRIDE

TUNING_STEPS = 5 * 20 * 300

TASKS = {"pusht": (PUSHT, pusht, 150_000, 200), "door": (DOOR, door, 300_000, 100)}


class Noting(gymnasium.Wrapper):
    """Notes whether each episode succeeded, if its first seed was one for training."""

    def __init__(self, env, outcomes):
        super().__init__(env)
        self.outcomes, self.trains = outcomes, None

    def reset(self, *, seed=None, options=None):
        if self.trains is None:
            self.trains = TRAINING_SEED <= seed % SEED_STRIDE < 2 * TRAINING_SEED
        self.won = False
        return super().reset(seed=seed, options=options)

    def step(self, action):
        *_, terminated, truncated, info = outcome = super().step(action)
        self.won |= bool(info.get("is_success", info.get("success")))
        if self.trains and (terminated or truncated):
            self.outcomes.append(self.won)
        return outcome


def improved(name, seed, folder, steps):
    data, env, usual, episodes = TASKS[name]
    outcomes, steps = [], steps or usual
    run = tutelage.train(
        data=data,
        env=lambda: Noting(env(), outcomes),
        steps=steps - TUNING_STEPS,
        seed=seed,
        out=folder,
        settings={"evaluation.every": steps, "evaluation.verdict_episodes": episodes},
    )
    dip = np.convolve(outcomes, np.ones(80) / 80, "valid").min()
    played = {"steps": steps, "played": len(outcomes), "seconds": run.seconds, "dip": dip}
    return played | vars(run.improvement)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--steps", type=int, help="in place of the task's usual ones")
    arguments = parser.parse_args()
    for task in arguments.tasks:
        for number in arguments.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                found = improved(task, number, scratch, arguments.steps)
            print(json.dumps({"task": task, "seed": number} | found), flush=True)

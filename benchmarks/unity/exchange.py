"""What our side of one exchange costs, with 32 agents of 100 numbers each.

    python benchmarks/unity/exchange.py [PYTHON]

It is the processor time of all our threads, gRPC's included, so the game's own is left out. PYTHON
runs the stand-in.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import numpy as np
from stand_ins import PYTHON, StandIn

import tutelage
from tutelage.config.combining import combine, to_settings
from tutelage.envs.stepper import Stepper

AGENTS, EXCHANGES = 32, 2000


def of_stepping(game):
    with Stepper(to_settings(combine({"env": game.env})).env) as stepper:
        stepper.reset(0)
        actions, began = np.zeros((stepper.count, 4), np.float32), time.process_time()
        for _ in range(EXCHANGES):
            stepper.view  # noqa: B018
            stepper.step(actions)
        return (time.process_time() - began) / EXCHANGES


def of_collecting(game):
    """With PPO's policy of two layers of 128, and before any update."""
    steps, marks = AGENTS * EXCHANGES, []
    config = {"algo": "ppo", "steps": steps, "log_every": steps // 4, "evaluation.every": 0}
    config["learner"] = {"hidden": [128, 128], "rollout_size": steps, "epochs": 1}
    tutelage.train(
        config, env=game.env, callback=lambda _: marks.append(time.process_time()), quiet=True
    )
    return (marks[2] - marks[0]) / (EXCHANGES / 2)


if __name__ == "__main__":
    python = Path(sys.argv[1]).absolute() if sys.argv[1:] else PYTHON
    scene = {"name": "Probe", "agents": AGENTS, "floats": 100, "continuous": 4, "max_step": 100}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for measure in (of_stepping, of_collecting):
            seconds = measure(StandIn(scene, python=python))
            print(f"{measure.__name__.removeprefix('of_')}: {1000 * seconds:.2f} ms", flush=True)
